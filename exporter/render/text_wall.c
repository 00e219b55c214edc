#include "exporter/render/text_wall.h"

#include <math.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/base/format.h"
#include "exporter/report/facts.h"

enum { BAR_WIDTH = TERMINAL_COLUMNS - 6, NAMED_PARTS = 6 };

/* The last is for all the rest. */
static const char *fill_of(const struct terminal *terminal, size_t part)
{
    static const char *const fills[2][NAMED_PARTS + 1] = {
        {"#", "=", "+", "*", "o", "-", "."},
        {"\u2588", "\u2591", "\u2593", "\u2584", "\u2592", "\u2580", "\u00b7"},
    };

    return fills[terminal->unicode][part];
}

static void write_bar(const struct terminal *terminal, const json_t *wall, const char *which,
                      const char *title)
{
    struct bar_part parts[MAX_BAR_PARTS];
    size_t count = wall_bar(wall, which, parts);
    double shown = 0;
    int column = 0;

    if (!count || (count == 1 && strcmp(parts->name, "other") == 0))
        return;
    count = count < NAMED_PARTS ? count : NAMED_PARTS;
    terminal_heading(terminal, title);
    fputs("  |", terminal->out);
    for (size_t i = 0; i < count; i++)
        for (shown += parts[i].share; column < (int)round(fmin(shown, 1) * BAR_WIDTH); column++)
            fputs(fill_of(terminal, i), terminal->out);
    for (; column < BAR_WIDTH; column++)
        fputs(fill_of(terminal, NAMED_PARTS), terminal->out);
    fputs("|\n", terminal->out);
    for (size_t i = 0; i < count; i++)
        fprintf(terminal->out, "   %s %-12s%3.0f%%%13s%s%s\n", fill_of(terminal, i), parts[i].name,
                100 * parts[i].share, format_duration(ns_of(parts[i].seconds)).text,
                parts[i].meaning[0] ? "   " : "", parts[i].meaning);
    if (shown <= 0.99)
        fprintf(terminal->out, "   %s %-12s%3.0f%%%13s\n", fill_of(terminal, NAMED_PARTS),
                "the rest", 100 * (1 - shown),
                format_duration(ns_of((1 - shown) * json_number_at(wall, "observed_s"))).text);
}

void text_write_wall(const struct terminal *terminal, const json_t *wall)
{
    write_bar(terminal, wall, "by", "Where the time went");
    write_bar(terminal, wall, "phases", "What it was for");
}
