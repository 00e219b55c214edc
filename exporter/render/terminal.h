/* Lays text out in 80 columns. A character counts as one column. */
#pragma once

#include <stdbool.h>

#include "exporter/base/cleanup.h"

enum { TERMINAL_COLUMNS = 80 };

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_DIM, STYLE_GOOD, STYLE_BAD };

struct terminal {
    FILE *out;
    bool colour, unicode;
};

/* Colour only on a terminal, and not with NO_COLOR. */
struct terminal terminal_of(FILE *out);
void terminal_style(const struct terminal *terminal, enum style style);
/* Pads `text` to `width` characters, or cuts out its middle. */
void terminal_cell(const struct terminal *terminal, const char *text, int width);
/* `prefix`, then the text, wrapped under itself. */
void terminal_wrap(const struct terminal *terminal, enum style style, const char *prefix,
                   const char *format, ...) PRINTF_LIKE(4, 5);
/* An empty line, then a title. */
void terminal_heading(const struct terminal *terminal, const char *title);
/* One character whose height is `share`, from 0 to 1. */
void terminal_level(const struct terminal *terminal, double share);
