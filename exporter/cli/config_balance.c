#include "exporter/cli/config_sections.h"

int config_read_balance(struct yaml_file *file, const yaml_node_t *section,
                        struct settings *settings, struct error *error)
{
    (void)settings;
    return yaml_file_error(file, section, error, "balance is not supported yet");
}
