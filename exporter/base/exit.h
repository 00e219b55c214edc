/* A command returns the process's exit status. */
#pragma once

#include "exporter/base/error.h"
#include "exporter/base/log.h"

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2 };

/* Logs the error, and returns EXIT_FAILED. */
static inline int command_fail(const struct error *error)
{
    log_error("%s", error->text);
    return EXIT_FAILED;
}
