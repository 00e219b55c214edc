#include "exporter/render/text_wall.h"

#include <math.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/base/format.h"
#include "exporter/report/facts.h"
#include "exporter/report/profile.h"

enum { BAR_WIDTH = TERMINAL_COLUMNS - 6, NAMED_PARTS = 6, TOP_LINES = 6 };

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

static bool is_same_line(const struct profile_sample *a, const struct profile_sample *b)
{
    return a->class == b->class && strcmp(a->phase, b->phase) == 0 &&
           strcmp(a->peer, b->peer) == 0 && profile_own_frame(a) && profile_own_frame(b) &&
           profile_frame_compare(profile_own_frame(a), profile_own_frame(b)) == 0;
}

/* Moves the time of each line to its first sample. What has no line keeps none. */
static void gather_lines(struct profile *profile)
{
    for (struct profile_sample *at = profile->samples; at < profile->samples + profile->count;
         at++) {
        struct profile_sample *first = profile->samples;
        uint64_t ns = TAKE_OR(at->ns, 0);

        while (first < at && !is_same_line(first, at))
            first++;
        first->ns += profile_own_frame(at) ? ns : 0;
    }
}

static void write_line(const struct terminal *terminal, const struct profile_sample *line,
                       uint64_t all_ns)
{
    bool has_phase = line->phase[0] && strcmp(line->phase, phase_names[PHASE_OTHER]) != 0;
    char prefix[sizeof(struct formatted) + 16];

    snprintf(prefix, sizeof(prefix), "  %3.0f%%%13s   ", 100 * (double)line->ns / (double)all_ns,
             format_duration(line->ns).text);
    terminal_wrap(terminal, STYLE_PLAIN, prefix, "%s, %s%s%s%s",
                  profile_frame_text(profile_own_frame(line)).text,
                  profile_activity(line->class, line->peer).text, has_phase ? " (" : "",
                  has_phase ? line->phase : "", has_phase ? ")" : "");
}

void text_write_top_lines(const struct terminal *terminal, const json_t *report)
{
    AUTO_PROFILE profile = {0};

    if (profile_make(report, &profile) < 0)
        return;
    gather_lines(&profile);
    for (int written = 0; written < TOP_LINES; written++) {
        struct profile_sample *top = profile.samples;

        for (size_t i = 1; i < profile.count; i++)
            top = profile.samples[i].ns > top->ns ? &profile.samples[i] : top;
        if (top->ns <= profile.ns / 100)
            return;
        if (!written)
            terminal_heading(terminal, "Top lines");
        write_line(terminal, top, profile.ns);
        top->ns = 0;
    }
}

void text_write_steps(const struct terminal *terminal, const json_t *report)
{
    const json_t *means = json_at(report, "steps/over_time_s");
    struct steps_words words = steps_words(report);
    double most_s = json_largest(means);

    if (!words.summary[0])
        return;
    terminal_heading(terminal, "Steps");
    terminal_wrap(terminal, STYLE_PLAIN, "  ", "%s", words.summary);
    if (!words.slowdown[0] || most_s <= 0)
        return;
    terminal_wrap(terminal, STYLE_BAD, "  ", "%s", words.slowdown);
    fputs("  step time |", terminal->out);
    for (size_t i = 0; i < json_array_size(means); i++)
        terminal_level(terminal, json_number_value(json_array_get(means, i)) / most_s);
    fputs("|\n", terminal->out);
}
