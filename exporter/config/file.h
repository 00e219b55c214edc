/* Applies a YAML file to the settings. */
#pragma once

#include "exporter/config/settings.h"

/* Returns -EBADMSG, with the line, for anything wrong in the file. */
int config_file_apply(const char *path, struct settings *settings, struct error *error);
