#include "exporter/cli/config_sections.h"

int config_read_platforms(struct yaml_file *file, const yaml_node_t *section,
                          struct settings *settings, struct error *error)
{
    (void)settings;
    return yaml_file_error(file, section, error, "platforms is not supported yet");
}

int config_read_labels(struct yaml_file *file, const yaml_node_t *section,
                       struct settings *settings, struct error *error)
{
    (void)settings;
    return yaml_file_error(file, section, error, "labels is not supported yet");
}
