/* Fills the settings from the defaults, the file, the environment and the flags, in that order. */
#pragma once

#include "exporter/config/settings.h"

/*
 * `argv[0]` is the command's name. Returns 0, 1 if --help was given, -EINVAL for wrong usage, or
 * another error for a config file that cannot be used. Call settings_done() in every case.
 */
int settings_load(enum command_id command, int argc, char **argv, struct settings *settings,
                  struct error *error);
/* The same, from the defaults and the command line alone. */
int settings_load_flags(enum command_id command, int argc, char **argv, struct settings *settings,
                        struct error *error);
void settings_done(struct settings *settings);

/* The command's flags, with their defaults, for --help. */
void settings_print_flags(enum command_id command, FILE *out);
