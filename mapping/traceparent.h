/* W3C Trace Context's `traceparent`: 00-<trace id>-<span id>-<flags>. */
#pragma once

#include <stdbool.h>

bool traceparent_is_valid(const char *text);
