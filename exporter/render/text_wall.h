/* Where a run's time went, as bars. Writes nothing for a run with no wall account. */
#pragma once

#include "exporter/base/json_text.h"
#include "exporter/render/terminal.h"

void text_write_wall(const struct terminal *terminal, const json_t *wall);
/* The lines of code that took most of the loop's time. */
void text_write_top_lines(const struct terminal *terminal, const json_t *report);
void text_write_steps(const struct terminal *terminal, const json_t *report);
