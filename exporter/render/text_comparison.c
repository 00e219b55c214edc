#include "exporter/render/text_comparison.h"

#include <string.h>

#include "exporter/render/text_activity.h"
#include "exporter/render/text_evidence.h"

enum { AMOUNT_WIDTH = 16, LABEL_WIDTH = 26, VALUE_WIDTH = 25 };

static struct formatted format_side(double seconds, double share, bool per_step)
{
    struct formatted out = format_duration(ns_of(seconds));
    size_t used = strlen(out.text);

    if (!per_step)
        snprintf(out.text + used, sizeof(out.text) - used, " %3.0f%%", 100 * share);
    return out;
}

static void write_amounts(const struct terminal *terminal, enum style style, int width,
                          const char *this, const char *other, const char *what)
{
    char prefix[2 * sizeof(struct formatted) + 8];

    snprintf(prefix, sizeof(prefix), "  %*s %*s  ", width, this, width, other);
    terminal_wrap(terminal, style, prefix, "%s", what);
}

static void write_changes(const struct terminal *terminal, const json_t *comparison)
{
    bool per_step = strcmp(json_text_at(comparison, "per"), "step") == 0;
    int width = per_step ? AMOUNT_WIDTH - (int)strlen(" 100%") : AMOUNT_WIDTH;
    json_t *change;
    size_t i;

    json_array_foreach (json_at(comparison, "changes"), i, change) {
        if (i == 0) {
            fputc('\n', terminal->out);
            write_amounts(terminal, STYLE_DIM, width, "this run", "the other",
                          per_step ? "in each step" : "time, and its share of the run");
        }
        write_amounts(terminal, STYLE_PLAIN, width,
                      format_side(json_number_at(change, "this_s"),
                                  json_number_at(change, "this_share"), per_step)
                          .text,
                      format_side(json_number_at(change, "other_s"),
                                  json_number_at(change, "other_share"), per_step)
                          .text,
                      json_text_at(change, "what"));
    }
}

/* Long names differ at their ends, so they get a line each instead of a cut. */
static void write_difference(const struct terminal *terminal, enum style style, const char *what,
                             const char *this, const char *other)
{
    char prefix[LABEL_WIDTH + 3];

    snprintf(prefix, sizeof(prefix), "  %-*s", LABEL_WIDTH, what);
    if (strlen(this) <= VALUE_WIDTH && strlen(other) <= VALUE_WIDTH) {
        terminal_wrap(terminal, style, prefix, "%-*s  %s", VALUE_WIDTH, this, other);
        return;
    }
    terminal_wrap(terminal, style, prefix, "%s", this);
    snprintf(prefix, sizeof(prefix), "%*s", LABEL_WIDTH + 2, "the other: ");
    terminal_wrap(terminal, style, prefix, "%s", other);
}

void text_write_comparison(const struct terminal *terminal, const json_t *comparison)
{
    json_t *row;
    size_t i;

    if (!comparison)
        return;
    fputc('\n', terminal->out);
    terminal_wrap(terminal, STYLE_PLAIN, "Compared with ", "%s  %s",
                  json_text_at(comparison, "run/id"), json_text_at(comparison, "run/name"));
    terminal_wrap(terminal, STYLE_BOLD, "", "%s", json_text_at(comparison, "summary"));
    write_changes(terminal, comparison);
    json_array_foreach (json_at(comparison, "differences"), i, row) {
        if (i == 0) {
            fputc('\n', terminal->out);
            write_difference(terminal, STYLE_DIM, "What else differs", "this run", "the other");
        }
        write_difference(terminal, STYLE_PLAIN, json_text_at(row, "what"),
                         json_text_at(row, "this"), json_text_at(row, "other"));
    }
    text_write_activity(terminal, "New since the other run", json_at(comparison, "new_activity"));
    json_array_foreach (json_at(comparison, "coverage/notes"), i, row)
        terminal_wrap(terminal, STYLE_PLAIN, "  ! ", "The other run: %s", json_string_value(row));
}
