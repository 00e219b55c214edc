/* Each returns the process's exit status. */
#pragma once

#include "exporter/base/log.h"
#include "exporter/cli/settings.h"

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2 };

int command_agent(const struct settings *settings);
int command_exec(const struct settings *settings);
int command_exec_recorder(const char *link_name);
int command_send(const struct settings *settings);
int command_check(const struct settings *settings);
int command_runs(const struct settings *settings);
int command_report(const struct settings *settings);
int command_serve(const struct settings *settings);
int command_publish(const struct settings *settings);
int command_balance(const struct settings *settings);

/* Logs the error, and returns EXIT_FAILED. */
static inline int command_fail(const struct error *error)
{
    log_error("%s", error->text);
    return EXIT_FAILED;
}
