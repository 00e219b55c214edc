/* Sections of the config file that hold tables, and so have no flag or variable. */
#pragma once

#include "exporter/base/yaml_file.h"
#include "exporter/config/settings.h"

/* What it keeps goes in the settings' arena, as the file is freed afterwards. */
typedef int config_section_reader(struct yaml_file *file, const yaml_node_t *section,
                                  struct settings *settings, struct error *error);

config_section_reader config_read_platforms, config_read_labels, config_read_balance,
    config_read_phases;
