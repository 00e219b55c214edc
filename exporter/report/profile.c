#include "exporter/report/profile.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "exporter/base/clock.h"
#include "exporter/base/text.h"
#include "exporter/model/wall_rows.h"

/* A span gives a row's seconds to five digits, so rows this near their class are all of it. */
#define ROUNDING 1e-4
#define MAX_SECONDS 1e8

enum { MAX_MARKS = 4, MAX_STACK_DEPTH = (PROFILE_MAX_DEPTH - MAX_MARKS) / 2 };

static void add_mark(struct profile_sample *sample, const char *kind, const char *name)
{
    struct profile_frame *frame = &sample->frames[sample->depth++];

    snprintf(frame->function, sizeof(frame->function), "[%s%s%.112s]", kind,
             kind[0] && name[0] ? " " : "", name);
    TEXT_COPY(frame->function, frame->function);
}

/* A forked worker's stack begins with the frames that forked it, which the loop's has shown. */
static size_t unshared_depth(const json_t *stack, const json_t *loop)
{
    size_t depth = json_array_size(stack), loop_depth = json_array_size(loop);

    while (depth > 1 && loop_depth &&
           json_equal(json_array_get(stack, depth - 1), json_array_get(loop, --loop_depth)))
        depth--;
    return depth;
}

static void add_stack(struct profile_sample *sample, const json_t *stack, const json_t *loop)
{
    for (size_t i = MIN(unshared_depth(stack, loop), MAX_STACK_DEPTH); i-- > 0;) {
        struct profile_frame *frame = &sample->frames[sample->depth++];
        const json_t *json = json_array_get(stack, i);

        TEXT_COPY(frame->function, json_text_at(json, "function"));
        TEXT_COPY(frame->file, json_text_at(json, "file"));
        frame->line = (int)json_integer_value(json_at(json, "line"));
        frame->is_own = !json_is_true(json_at(json, "library"));
    }
}

/* `row` is NULL for the time of a class that no row accounts for. */
static void add_sample(struct profile *profile, enum wall_class class, const json_t *row,
                       double seconds)
{
    const json_t *end = json_at(row, "end");
    struct profile_sample *sample = &profile->samples[profile->count++];

    sample->class = class;
    sample->phase = json_text_at(row, "phase");
    sample->thread = json_text_at(end, "thread");
    sample->peer = json_text_at(end, json_text_at(end, "peer_name")[0] ? "peer_name" : "peer");
    sample->ns = ns_of(seconds);
    profile->ns += sample->ns;

    add_stack(sample, json_at(row, "stack"), NULL);
    if (!sample->depth)
        add_mark(sample, "no stack", "");
    if (sample->thread[0])
        add_mark(sample, "thread", sample->thread);
    add_stack(sample, json_at(end, "stack"), json_at(row, "stack"));
    if (json_text_at(end, "library")[0])
        add_mark(sample, "", json_text_at(end, "library"));
    /* Code that computes is its own leaf, as in any profile. */
    if ((class != WALL_COMPUTE && class != WALL_WORKER) || !profile_own_frame(sample))
        add_mark(sample, wall_class_names[class], sample->peer);
}

static double seconds_in(const json_t *row, enum wall_class class)
{
    return strcmp(json_text_at(row, "class"), wall_class_names[class]) == 0
               ? fmin(fmax(json_number_at(row, "seconds"), 0), MAX_SECONDS)
               : 0;
}

static void add_class(struct profile *profile, const json_t *wall, enum wall_class class)
{
    const json_t *rows = json_at(wall, "rows");
    size_t count = MIN(json_array_size(rows), WALL_MAX_ROWS);
    double rows_s = 0;
    char key[32];

    snprintf(key, sizeof(key), "by/%s_s", wall_class_names[class]);
    double class_s = fmin(json_number_at(wall, key), MAX_SECONDS);
    if (!ns_of(class_s))
        return;
    for (size_t i = 0; i < count; i++)
        rows_s += seconds_in(json_array_get(rows, i), class);
    bool is_whole = rows_s >= (1 - ROUNDING) * class_s;
    for (size_t i = 0; i < count; i++) {
        double seconds = seconds_in(json_array_get(rows, i), class);
        if (seconds > 0)
            add_sample(profile, class, json_array_get(rows, i),
                       is_whole ? class_s * (seconds / rows_s) : seconds);
    }
    if (!is_whole)
        add_sample(profile, class, NULL, class_s - rows_s);
}

int profile_frame_compare(const struct profile_frame *a, const struct profile_frame *b)
{
    return COMPARE(!a->file[0], !b->file[0])    ?: strcmp(a->file, b->file)
           ?: COMPARE(a->line, b->line)         ?: strcmp(a->function, b->function);
}

/* Lines stand as in their file, and a frame's own time after that of what it called. */
static int by_frames(const void *left, const void *right)
{
    const struct profile_sample *a = left, *b = right;

    for (size_t i = 0; i < MIN(a->depth, b->depth); i++) {
        int order = profile_frame_compare(&a->frames[i], &b->frames[i]);
        if (order)
            return order;
    }
    return COMPARE(b->depth, a->depth) ?: COMPARE(a->class, b->class) ?: strcmp(a->phase, b->phase);
}

int profile_make(const json_t *report, struct profile *ret_profile)
{
    *ret_profile = (struct profile){
        .samples = calloc(WALL_MAX_ROWS + WALL_CLASSES, sizeof(struct profile_sample))};
    if (!ret_profile->samples)
        return -ENOMEM;
    for (int class = 0; class < WALL_CLASSES; class ++)
        add_class(ret_profile, json_at(report, "wall"), class);
    qsort(ret_profile->samples, ret_profile->count, sizeof(struct profile_sample), by_frames);
    return ret_profile->ns ? 0 : -ENODATA;
}

void profile_done(struct profile *profile)
{
    free(profile->samples);
    *profile = (struct profile){0};
}

struct profile_text profile_frame_text(const struct profile_frame *frame)
{
    struct profile_text out;

    snprintf(out.text, sizeof(out.text), "%s",
             frame->file[0] ? frame_text(frame->function, frame->file, frame->line).text
                            : frame->function);
    return out;
}

const struct profile_frame *profile_own_frame(const struct profile_sample *sample)
{
    const struct profile_frame *innermost = NULL;

    for (size_t i = sample->depth; i-- > 0;) {
        /* Libraries too make code from strings. */
        if (sample->frames[i].is_own && sample->frames[i].file[0] != '<')
            return &sample->frames[i];
        if (!innermost && sample->frames[i].file[0])
            innermost = &sample->frames[i];
    }
    return innermost;
}

struct profile_text profile_activity(enum wall_class class, const char *peer)
{
    static const char *const activities[WALL_CLASSES] = {
        [WALL_COMPUTE] = "computing",
        [WALL_GPU] = "waiting for the GPU",
        [WALL_SPIN] = "spinning for other threads",
        [WALL_KERNEL] = "running in the kernel",
        [WALL_GC] = "collecting garbage",
        [WALL_WORKER] = "computing in a worker",
        [WALL_GIL] = "waiting for Python's lock",
        [WALL_REPLICA] = "waiting for other ranks",
        [WALL_NETWORK] = "waiting for a network peer",
        [WALL_DNS] = "looking up names",
        [WALL_TIMER] = "asleep",
        [WALL_OUTSIDE] = "waiting for a process outside the run",
        [WALL_RUNQUEUE] = "waiting for a CPU",
        [WALL_THROTTLED] = "stopped by the CPU limit",
        [WALL_DISK] = "waiting for a disk",
        [WALL_REMOTE_FS] = "waiting for a network or FUSE mount",
        [WALL_MEMORY] = "waiting for memory",
        [WALL_BLOCKED] = "waiting for a kernel lock or a driver",
        [WALL_IDLE] = "idle",
        [WALL_UNEXPLAINED] = "unexplained",
    };
    bool names_peer = class == WALL_NETWORK && peer[0];
    struct profile_text out;

    snprintf(out.text, sizeof(out.text), "%s%s", names_peer ? "waiting for " : activities[class],
             names_peer ? peer : "");
    return out;
}
