#pragma once

#include <jansson.h>

#include "exporter/render/terminal.h"

void text_write_gpus(const struct terminal *terminal, const json_t *report);
