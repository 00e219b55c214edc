/* Lays text out in 80 columns. A character counts as one column. */
#pragma once

#include "exporter/base/cleanup.h"

enum { TERMINAL_COLUMNS = 80 };

/* Pads or cuts `text` to `width` characters. */
void terminal_cell(FILE *out, const char *text, int width);
/* "  label   text", with the text wrapped under itself. */
void terminal_item(FILE *out, const char *label, const char *format, ...) PRINTF_LIKE(3, 4);
