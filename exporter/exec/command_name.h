/* What to call a command's run. Arguments can hold secrets, so only a program's name will do. */
#pragma once

/*
 * The first script that the command line names, or else its last module or program, without the
 * directory. The result points into `command`, which is NULL-terminated.
 */
const char *command_name(char *const *command);
