#pragma once

#include <jansson.h>

#include "exporter/render/terminal.h"

/* Writes nothing for NULL. */
void text_write_comparison(const struct terminal *terminal, const json_t *comparison);
