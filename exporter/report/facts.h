/* What every rendering of a report says alike. */
#pragma once

#include "exporter/base/json_text.h"
#include "exporter/model/quantities.h"

/* An RFC 3339 time in UTC, as seconds since the Unix epoch. */
double time_at(const json_t *object, const char *path);

bool report_is_zoomed(const json_t *report);

struct stretch_text {
    char text[96];
};

/* What a zoomed report shows: "2031-05-04 10:15:00 to 10:17:00 UTC". */
struct stretch_text report_stretch_text(const json_t *report);

/* The attempts' times together. */
double report_running_s(const json_t *report);
/* By the replica that lost most to it, within each stage. */
double report_lost_to_s(const json_t *report, enum cause cause);

/* The replica that the finding names, and any other with a large part in it: a straggler can move.
 */
bool report_marks_straggler(const json_t *report, const json_t *replica);

/* One part of a bar: a class or a phase. */
struct bar_part {
    char name[16];
    const char *meaning;
    double seconds, share;
};

enum { MAX_BAR_PARTS = 24 };

/* The parts of `wall`'s "by" or "phases" that are half a percent or more, largest first. */
size_t wall_bar(const json_t *wall, const char *which, struct bar_part parts[MAX_BAR_PARTS]);

struct stack_text {
    char text[1024];
};

/* The user's own innermost few frames, and then the library that they were in. */
struct stack_text json_stack_text(const json_t *stack);

struct ending {
    char text[128];
};

/* How an attempt ended, as in "Error (status 137, SIGKILL)". Empty if that is not known. */
struct ending json_ending(const json_t *attempt);

/* Each is "" where there is nothing to say. */
struct steps_words {
    char summary[320], slowdown[200];
};

struct steps_words steps_words(const json_t *report);
/* 0 for an array with no positive number. */
double json_largest(const json_t *numbers);
/* How many items come before that one, largest first or with a `sign` of -1 least; up to `most`. */
size_t json_rank_by(const json_t *items, size_t index, const char *key, int sign, size_t most);
