/* When a pod's time went where. A digest keeps its course, so that a burst stays where it was. */
#pragma once

#include "exporter/model/sum.h"

enum { MARKED_LOOPS = 4, COURSE_PARTS = 16 };

/* How a Python loop fared in a stretch. */
struct loop_mark {
    struct loop_name name;
    float timed, timed_s;
};

/* Other totals whose course is kept: ROW(id, name, total). */
/* clang-format off */
#define ASIDE_ROWS(ROW) \
    ROW(LEAD, "lead", TOTAL_WALL_LEAD) ROW(GPU_BUSY, "gpu_busy", TOTAL_GPU_BUSY) \
    ROW(GPU_IDLE, "gpu_idle", TOTAL_GPU_IDLE) ROW(GPU_UNUSED, "gpu_unused", TOTAL_GPU_UNUSED) \
    ROW(GPU_FED, "gpu_fed", TOTAL_GPU_FED)
/* clang-format on */

#define ASIDE_ID(id, ...) ASIDE_##id,
enum aside { ASIDE_ROWS(ASIDE_ID) ASIDES };

/* A stretch of time, and its seconds. */
struct timed_costs {
    uint64_t start_ns, end_ns;
    float observed_s, cpu_s;
    float waiting_s; /* for other ranks, which may look like a wait for the GPU */
    float cost_s[CAUSE_COUNT], class_s[WALL_CLASSES], aside_s[ASIDES];
    struct loop_mark loops[MARKED_LOOPS];
    uint64_t span_start_ns, span_end_ns; /* of all the span that it is a part of */
    bool is_blurred;                     /* it joins parts whose losses were far apart */
};

/* Past its cap, the two neighbours that are most alike become one. Starts as {0}. */
struct course {
    struct timed_costs parts[COURSE_PARTS + 1];
    size_t count;
};

/* Adds the span to the sum, and returns what it added. */
struct timed_costs sum_add_timed(struct sum *sum, const struct span *span);
/* `next` is no earlier. */
void timed_costs_join(struct timed_costs *into, const struct timed_costs *next);
/* Zeros if the stretch does not have that loop. */
struct loop_mark timed_costs_of_loop(const struct timed_costs *stretch,
                                     const struct loop_name *name);

void course_add(struct course *course, const struct timed_costs *latest);
/* With the times of `steps`, which may be NULL. "" if nothing changed on the way. */
const char *course_text(struct arena *arena, const struct course *course,
                        const struct python_loop *steps);
/* The same, of any size. Free it. */
char *course_dump(const struct course *course, const struct python_loop *steps);
/* Divides `whole` as the text says, or else leaves it in one part. The parts add up to it. */
void course_divide(const struct timed_costs *whole, const char *text, struct course *ret_course);
