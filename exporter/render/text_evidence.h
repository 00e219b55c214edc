/* The lower half of a text report: the totals behind the findings. */
#pragma once

#include <jansson.h>

#include "exporter/base/json_text.h"
#include "exporter/model/quantities.h"
#include "exporter/render/terminal.h"

void text_write_evidence(const struct terminal *terminal, const json_t *report);
