/*
 * Sees a Python thread go round its loops, by looking at its outer frames every few milliseconds.
 * A frame has turned if its instruction went back, or stood still while its variables changed; a
 * `for` has turned if its iterator advanced. Of the variables only a hash is kept, and it stays
 * here.
 */
#pragma once

#include "bpf/wall_python.bpf.h"

#define WATCHED_FRAMES 24
#define WALKED_RING 32
#define HASHED_VARIABLES 96

/* Times here are in units of 66 microseconds, and wrap. */
#define BEAT_SHIFT 16
#define BEATS(ms) ((ms)*1000000ULL >> BEAT_SHIFT)
#define BETWEEN_LOOKS BEATS(3)
#define BETWEEN_SLEEPS BEATS(2) /* on average */
#define SLEEPS_AT_ONCE 16
#define BETWEEN_WALKS BEATS(30)
#define KEPT_WHILE_AWAY BEATS(45) /* a function that is called once a step keeps its place */
#define LONGEST_BATCH BEATS(250)
#define STILL_AFTER BEATS(4000)

struct turn_counter {
    __u32 iterator, position; /* their low halves */
    __u32 turned_at, sent_at;
    __u16 least, most; /* instructions, since then */
    __u16 turns, has_sent;
};

struct watched_frame {
    __u64 address, code, key;
    __u32 instruction, variables, hash;
    __u32 moved_at, seen_at, has_turned;
    struct turn_counter counters[TURN_COUNTERS];
};

struct turn_watch {
    struct python_layout layout;
    __u32 looked_at, slept_at, walked_at, depth;
    struct watched_frame frames[WATCHED_FRAMES];
};

struct turn_search {
    __u64 cgroup, now;
    __u32 tid, walked, has_new_caller;
    struct {
        __u64 address, key;
    } ring[WALKED_RING];
    __u64 words[HASHED_VARIABLES];
};

BPF_TABLE(turn_watches, BPF_MAP_TYPE_HASH, __u32, struct turn_watch, 1,
          0); /* sized by user space */
BPF_TABLE(blank_watch, BPF_MAP_TYPE_ARRAY, __u32, struct turn_watch, 1, 0);
BPF_TABLE(turn_scratch, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct turn_search, 1, 0);

static __always_inline struct turn_watch *watch_of(struct turn_search *search)
{
    return search ? bpf_map_lookup_elem(&turn_watches, &search->tid) : NULL;
}

/* The barriers keep the checks just before the use, where older verifiers can follow it. */
static __always_inline struct watched_frame *frame_of(struct turn_watch *watch, __u64 depth)
{
    if (!watch)
        return NULL;
    barrier_var(depth);
    if (depth >= WATCHED_FRAMES)
        return NULL;
    barrier_var(watch);
    return &watch->frames[depth];
}

static __always_inline void start_watching_turns(__u32 tid)
{
    struct turn_watch *blank = scratch_of(&blank_watch);

    if (blank && !bpf_map_lookup_elem(&turn_watches, &tid))
        bpf_map_update_elem(&turn_watches, &tid, blank, BPF_NOEXIST);
}

static __always_inline void restart(struct turn_counter *counter, __u32 instruction, __u32 beat)
{
    counter->turned_at = counter->sent_at = beat;
    counter->least = counter->most = instruction;
    counter->turns = counter->has_sent = 0;
}

/* Turns that follow each other as fast as the looks do are sent in batches. */
static __always_inline void turn(struct turn_search *search, struct watched_frame *frame,
                                 struct turn_counter *counter, __u32 order)
{
    __u32 beat = search->now >> BEAT_SHIFT, gap = beat - counter->turned_at;
    __u32 quick = MAX(wall_config.jiffy_ns * 5 / 2 >> BEAT_SHIFT, BEATS(10));
    struct turn_sample *sample = (void *)search->words;

    counter->turned_at = beat;
    counter->turns++;
    if (gap < quick && beat - counter->sent_at < LONGEST_BATCH)
        return;
    sample->header = (struct sample_header){SAMPLE_TURN, search->tid, search->cgroup, search->now};
    sample->code = frame->key;
    sample->length_ns = (__u64)(beat - counter->sent_at) << BEAT_SHIFT;
    sample->least = counter->least;
    sample->most = counter->most;
    sample->turns = counter->turns;
    sample->order = order;
    sample->is_first = !counter->has_sent;
    send_sample(sample, sizeof(*sample));
    restart(counter, frame->instruction, beat);
    counter->has_sent = frame->has_turned = true;
}

/* The iterators of range(), enumerate(), count(), lists and tuples keep their position there. */
static __always_inline __u64 position_of(__u64 object)
{
    return object && user_word(user_word(object + OBJECT_TYPE_AT) + TYPE_NEXT_AT)
               ? user_word(object + ITERATOR_POSITION_AT)
               : ~0ULL;
}

static __always_inline __u64 iterator_of(const struct turn_watch *watch,
                                         const struct watched_frame *frame, __u64 slot)
{
    return untagged(
        user_word(frame->address + watch->layout.variables + 8 * (frame->variables + slot)));
}

__noinline int count_turn(__u64 depth, __u64 which, __u64 went_round)
{
    struct turn_search *search = scratch_of(&turn_scratch);
    struct turn_watch *watch = watch_of(search);
    struct watched_frame *frame = frame_of(watch, depth);

    barrier_var(which);
    if (!search || !watch || !frame || which >= TURN_COUNTERS)
        return 0;
    struct turn_counter *counter = &frame->counters[which];
    bool is_new = !frame->moved_at;

    if (which != FRAME_COUNTER) {
        __u64 iterator = iterator_of(watch, frame, which), position = position_of(iterator);

        is_new |=
            position >> 32 || (__u32)iterator != counter->iterator || position < counter->position;
        went_round = position > counter->position;
        counter->iterator = iterator;
        counter->position = position;
    }
    if (is_new)
        restart(counter, frame->instruction, search->now >> BEAT_SHIFT);
    else if (went_round)
        turn(search, frame, counter, depth * TURN_COUNTERS + which);
    counter->least = MIN(counter->least, frame->instruction);
    counter->most = MAX(counter->most, frame->instruction);
    return 0;
}

/* A module's variables are in a dictionary, which counts its changes until 3.14. */
static __always_inline __u32 hash_variables(struct turn_search *search,
                                            const struct turn_watch *watch,
                                            const struct watched_frame *frame)
{
    __u64 globals = search->words[watch->layout.globals / 8 % 8];
    __u64 locals = search->words[watch->layout.locals / 8 % 8];
    __u64 count = MIN(frame->variables, HASHED_VARIABLES), hash = 0;

    if (locals == globals && watch->layout.minor_version < 14)
        return user_word(globals + DICT_VERSION_AT);
    if (locals == globals)
        return position_of(iterator_of(watch, frame, 0));
    barrier_var(count);
    if (count > HASHED_VARIABLES ||
        bpf_probe_read_user(search->words, 8 * count,
                            (void *)(frame->address + watch->layout.variables)))
        return frame->hash;
    for (__u64 i = 0; i < HASHED_VARIABLES && i < count; i++)
        hash = hash * 31 + search->words[i];
    return scramble(hash);
}

/* True if the frames inside it are not to be looked at: it moved, so they may be gone. */
__noinline int look_at_frame(__u64 depth)
{
    struct turn_search *search = scratch_of(&turn_scratch);
    struct turn_watch *watch = watch_of(search);
    struct watched_frame *frame = frame_of(watch, depth);

    if (!search || !watch || !frame)
        return true;
    const struct python_layout *layout = &watch->layout;
    __u32 beat = search->now >> BEAT_SHIFT;

    if (frame->moved_at && beat - frame->moved_at > STILL_AFTER && beat != watch->walked_at)
        return false;
    if (bpf_probe_read_user(search->words, layout->frame_size ? 112 : 64, (void *)frame->address) ||
        untagged(search->words[layout->code / 8 % 8]) != frame->code)
        return true;
    __u32 instruction =
        (__u16)(instruction_of(layout, frame->code, search->words[layout->instruction / 8 % 16]) /
                2);
    __u32 hash = hash_variables(search, watch, frame), before = frame->instruction;
    bool is_new = !frame->moved_at;

    if (!is_new && instruction == before && hash == frame->hash)
        return false;
    frame->instruction = instruction;
    frame->hash = hash;
    for (__u64 which = 0; which < TURN_COUNTERS; which++)
        count_turn(depth, which, instruction <= before);
    /* After a long stay, it may just have called a loop, whose first turn must not be missed. */
    bool goes_on = is_new || (beat == watch->walked_at && beat - frame->moved_at > LONGEST_BATCH);
    frame->moved_at = beat ?: 1;
    return !goes_on;
}

/* False if that depth is kept for another function. */
__noinline int adopt_frame(__u64 depth)
{
    struct turn_search *search = scratch_of(&turn_scratch);
    struct turn_watch *watch = watch_of(search);
    struct watched_frame *frame = frame_of(watch, depth);

    if (!search || !watch || !frame || depth >= search->walked)
        return false;
    const struct python_layout *layout = &watch->layout;
    __u64 at = (search->walked - 1 - depth) % WALKED_RING, address = search->ring[at].address;
    __u32 beat = search->now >> BEAT_SHIFT;

    if (frame->key != search->ring[at].key) {
        if (frame->has_turned && !search->has_new_caller && beat - frame->seen_at < KEPT_WHILE_AWAY)
            return false;
        frame->key = search->ring[at].key;
        frame->code = untagged(user_word(address + layout->code));
        frame->variables =
            layout->frame_size
                ? (user_word(address + OLD_FRAME_STACK_AT) - address - layout->variables) / 8
                : (__u32)user_word(frame->code + layout->first_line + sizeof(__u32));
        frame->moved_at = frame->has_turned = 0;
        search->has_new_caller = true;
    }
    frame->address = address;
    frame->seen_at = beat;
    return true;
}

__noinline int walk_a_frame(void)
{
    struct turn_search *search = scratch_of(&turn_scratch);
    struct python_walk *walk = scratch_of(&walk_scratch);

    if (!search || !walk)
        return false;
    __u64 address = walk->frame;
    int step = python_next_frame();

    if (step == WALK_FOUND) {
        __u64 at = search->walked++ % WALKED_RING;
        search->ring[at].address = address;
        search->ring[at].key = walk->found.code;
    }
    return step != WALK_ENDED;
}

__noinline int find_outer_frames(void)
{
    struct turn_search *search = scratch_of(&turn_scratch);
    struct python_walk *walk = scratch_of(&walk_scratch);
    struct turn_watch *watch = watch_of(search);
    __u64 depth = 0, steps = 0;

    if (!search || !walk || !watch)
        return 0;
    watch->walked_at = search->now >> BEAT_SHIFT;
    watch->depth = search->walked = search->has_new_caller = 0;
    if (!begin_walk(walk, search->cgroup, search->now))
        return 0;
    __builtin_memcpy(&watch->layout, &walk->layout, sizeof(watch->layout));
    while (steps < PYTHON_FRAMES && walk_a_frame())
        steps++;
    while (steps < PYTHON_FRAMES && depth < WATCHED_FRAMES && adopt_frame(depth))
        depth++;
    watch->depth = depth;
    return 0;
}

/* A sleep may be most of a step, and so needs its look however lately the thread had one. */
static __always_inline bool take_look(struct turn_watch *watch, __u32 beat, bool sleeps)
{
    __u32 *last = sleeps ? &watch->slept_at : &watch->looked_at, since = beat - *last;

    if (since < (sleeps ? BETWEEN_SLEEPS : BETWEEN_LOOKS))
        return false;
    *last = sleeps ? beat - MIN(since, SLEEPS_AT_ONCE * BETWEEN_SLEEPS) + BETWEEN_SLEEPS : beat;
    return true;
}

__noinline int look_for_turns(__u64 tid, __u64 cgroup, __u64 now, __u64 sleeps)
{
    struct turn_search *search = scratch_of(&turn_scratch);
    __u32 beat = now >> BEAT_SHIFT;

    if (!search)
        return 0;
    search->tid = tid;
    struct turn_watch *watch = watch_of(search);
    if (!watch || !take_look(watch, beat, sleeps))
        return 0;
    search->cgroup = cgroup;
    search->now = now;
    if (beat - watch->walked_at >= BETWEEN_WALKS)
        find_outer_frames();
    for (__u64 depth = 0; depth < WATCHED_FRAMES && depth < watch->depth; depth++)
        if (look_at_frame(depth))
            break;
    return 0;
}
