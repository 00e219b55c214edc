#pragma once

#include <jansson.h>

#include "exporter/render/terminal.h"

void text_write_syscalls(const struct terminal *terminal, const json_t *syscalls);
/* Nothing, not even the title, if its lists are empty. */
void text_write_activity(const struct terminal *terminal, const char *title,
                         const json_t *activity);
