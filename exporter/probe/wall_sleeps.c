#include "exporter/probe/wall_sleeps.h"

#include <limits.h>

#include "bpf/calls.h"
#include "exporter/base/clock.h"
#include "exporter/probe/call_names.h"

/* Each outweighs all that come after it. */
enum { OTHER_SPOT = 64, OTHER_PEER = 32 };

void sleeps_add_look(struct sleeps *sleeps, const struct sighting *sighting,
                     uint64_t first_argument)
{
    place_drop(sleeps->last_look.place);
    sleeps->last_look = *sighting;
    if (sighting->awaits_gil)
        sleeps->gil_futex = first_argument;
}

static struct sleep_marks marks_of(const struct wait_sample *wait)
{
    const struct wait_target *target = &wait->target;

    return (struct sleep_marks){
        target->signature, wait->spot,
        target->kind >= TARGET_TCP ? target->peer.address[3] ^ target->peer.port : 0,
        (63 - __builtin_clzll((wait->woke_ns - wait->header.time_ns) | 1)) / 2};
}

static int distance(const struct sleep_marks *a, const struct sleep_marks *b)
{
    return a->signature != b->signature
               ? INT_MAX
               : OTHER_SPOT * (a->spot != b->spot) + OTHER_PEER * (a->peer != b->peer) +
                     abs(a->length - b->length);
}

/* NULL if none is remembered. */
static struct remembered_sleep *likest(struct sleeps *sleeps, const struct sleep_marks *marks)
{
    struct remembered_sleep *best = sleeps->remembered;

    for (int i = 1; i < sleeps->count; i++)
        if (distance(&sleeps->remembered[i].marks, marks) < distance(&best->marks, marks))
            best = &sleeps->remembered[i];
    return best;
}

static struct remembered_sleep *make_first(struct sleeps *sleeps, struct remembered_sleep *sleep)
{
    struct remembered_sleep moved = *sleep, *first = sleeps->remembered;

    memmove(first + 1, first, (sleep - first) * sizeof(*sleep));
    *first = moved;
    return first;
}

/* The longest unused of those that another at the same native place can stand in for, or of all. */
static struct remembered_sleep *least_needed(struct sleeps *sleeps)
{
    struct remembered_sleep *first = sleeps->remembered, *last = first + REMEMBERED_SLEEPS - 1;

    for (struct remembered_sleep *sleep = last; sleep > first; sleep--)
        for (const struct remembered_sleep *other = first; other < sleep; other++)
            if (other->marks.signature == sleep->marks.signature)
                return sleep;
    return last;
}

/* Most threads sleep in one or two places. NULL without memory. */
static struct remembered_sleep *find_room(struct sleeps *sleeps)
{
    if (sleeps->count == REMEMBERED_SLEEPS)
        return least_needed(sleeps);
    struct remembered_sleep *grown =
        reallocarray(sleeps->remembered, sleeps->count + 1, sizeof(*grown));
    if (!grown)
        return NULL;
    sleeps->remembered = grown;
    return memset(&grown[sleeps->count++], 0, sizeof(*grown));
}

struct sighting sleeps_sighting_of(struct sleeps *sleeps, const struct wait_sample *wait)
{
    const struct wait_target *target = &wait->target;
    const struct sleep_marks marks = marks_of(wait);
    struct remembered_sleep *sleep = likest(sleeps, &marks);
    struct sighting sighting = {0};
    bool was_looked_at = sleeps->last_look.time_ns == wait->header.time_ns;

    if (was_looked_at && (!sleep || distance(&sleep->marks, &marks)))
        sleep = find_room(sleeps);
    if (was_looked_at && sleep) {
        place_share(sleeps->last_look.place);
        place_drop(sleep->sighting.place);
        *sleep = (struct remembered_sleep){marks, sleeps->last_look};
    }
    if (sleep && sleep->marks.signature == marks.signature)
        sighting = make_first(sleeps, sleep)->sighting;
    /* Any instruction can fault, so a fault has no twin. Looks run out only when they are many. */
    else if (target->call < 0 && wait->header.time_ns - sleeps->last_look.time_ns < NS_PER_S)
        sighting = sleeps->last_look;
    place_share(sighting.place);
    sighting.call = call_name(target->call);
    /* Its condition variable uses two futexes in turn, side by side. */
    sighting.awaits_gil = kind_of_call(target->call) == CALL_FUTEX && sleeps->gil_futex &&
                          target->first_argument / 8 == sleeps->gil_futex / 8;
    return sighting;
}

void sleeps_done(struct sleeps *sleeps)
{
    place_drop(sleeps->last_look.place);
    for (int i = 0; i < sleeps->count; i++)
        place_drop(sleeps->remembered[i].sighting.place);
    free(sleeps->remembered);
}
