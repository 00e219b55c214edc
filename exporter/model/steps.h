/* The Python loops that a run's loop thread went round, and which of them makes its steps. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "exporter/base/arena.h"
#include "exporter/model/stack.h"

enum { MAX_PYTHON_LOOPS = 8, TURN_BUCKETS = 320 };

/* What was seen to be called inside a loop's frame. */
enum training { TRAINS_NOT, TRAINS_BACKWARD, TRAINS_OPTIMIZER };

/* Two loops of one function differ in the instructions that their turns were seen at. */
struct loop_name {
    uint32_t code;  /* a hash, the same in every process */
    uint16_t order; /* the outermost is least */
    uint16_t least, most;
};

struct python_loop {
    struct loop_name name;
    struct loop_name latest; /* of its latest turn, which may have gone on past it */
    uint8_t training;
    bool is_exact; /* counted by its iterator; else a turn can go unseen */
    char frame[FRAME_FUNCTION_SIZE + FRAME_FILE_SIZE + 16]; /* as a stack; "" if withheld */
    uint64_t turns, quick_turns; /* the latter were too quick to count, so this is their least */
    uint64_t timed, timed_ns;    /* all but the first and the last of each unbroken series */
    uint64_t first_end_ns;
    uint32_t buckets[TURN_BUCKETS];
};

/* Past its cap, an inner loop with little time gives way. Starts as {0}. */
struct python_loops {
    struct python_loop *items;
    size_t count;
};

bool loop_names_match(const struct loop_name *a, const struct loop_name *b);
json_t *loop_name_to_json(const struct loop_name *name);
struct loop_name loop_name_of_json(const json_t *json);
void python_loop_add_time(struct python_loop *loop, uint64_t ns);

static inline uint64_t python_loop_turns(const struct python_loop *loop)
{
    return loop->turns + loop->quick_turns;
}

static inline double python_loop_mean_s(const struct python_loop *loop)
{
    return (double)loop->timed_ns / 1e9 / (double)(loop->timed + loop->quick_turns);
}

/* `share` is 0.5 for the median. */
double python_loop_quantile_s(const struct python_loop *loop, double share);

/* For one thread's turns, in their order. */
void python_loops_add_turn(struct python_loops *loops, const struct python_loop *turn);
void python_loops_add(struct python_loops *loops, const struct python_loop *loop);
void python_loops_merge(struct python_loops *into, const struct python_loops *from);
void python_loops_done(struct python_loops *loops);
/* As many as fit in `max_size` bytes of JSON, outer ones with much time first. */
const char *python_loops_text(struct arena *arena, struct python_loops *loops, size_t max_size);
void python_loops_add_text(struct python_loops *loops, const char *text);
/* Such a text without its frames. */
const char *python_loops_withhold(struct arena *arena, const char *text);

/* NULL if no period is clear. */
const struct python_loop *python_loops_choose(const struct python_loops *loops,
                                              uint64_t observed_ns);
