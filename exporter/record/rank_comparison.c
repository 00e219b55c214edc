#include "exporter/record/rank_comparison.h"

#include <sys/param.h>

/* A class at a line. Each tick counts for one over the number of other ranks then. */
struct spot {
    uint64_t key;
    float of_all, of_seat[WALL_MAX_RANKS];
    uint32_t ticks[WALL_MAX_RANKS];
    UT_hash_handle hh;
};

/* The count of seats if it has none. */
static size_t seat_of(const struct rank_comparison *comparison, const struct thread_history *loop)
{
    size_t at = 0;

    while (at < comparison->seat_count && comparison->seats[at].loop != loop)
        at++;
    return at;
}

static uint64_t key_of(const struct chain *chain)
{
    return (uint64_t)line_at(&chain->loop) << 8 | chain->class;
}

static struct spot *find_spot(const struct rank_comparison *comparison, uint64_t key)
{
    struct spot *spot = NULL;

    HASH_FIND(hh, comparison->spots, &key, sizeof(key), spot);
    return spot;
}

static struct spot *add_spot(struct rank_comparison *comparison, uint64_t key)
{
    struct spot *spot = calloc(1, sizeof(*spot));

    if (!spot)
        return NULL;
    spot->key = key;
    HASH_ADD(hh, comparison->spots, key, sizeof(key), spot);
    if (spot->hh.tbl)
        return spot;
    free(spot);
    return NULL;
}

static bool is_at_own_work(const struct chain *chain)
{
    return !chain->via_replica && chain->class != WALL_REPLICA && chain->class != WALL_GPU &&
           chain->class != WALL_SPIN && chain->class != WALL_IDLE;
}

bool comparison_add_tick(struct rank_comparison *comparison, const struct loops *loops,
                         const struct chain *chains)
{
    bool is_compared = true;

    for (size_t i = 0; i < loops->count; i++)
        is_compared &= chains[i].phase != PHASE_IMPORT && !has_trait(&chains[i].loop, TRAIT_JOINS);
    for (const struct chain *chain = chains; chain < chains + loops->count; chain++) {
        size_t at = seat_of(comparison, chain->loop.thread);

        if (at == WALL_MAX_RANKS)
            continue;
        struct seat *seat = &comparison->seats[at];
        comparison->seat_count = MAX(comparison->seat_count, at + 1);
        seat->loop = chain->loop.thread;
        seat->ticks_at_own_work += is_at_own_work(chain);
        if (!is_compared)
            continue;
        /* Only ranks wait for each other on the GPU. Trials side by side do not. */
        seat->ticks_waiting +=
            chain->class == WALL_REPLICA || (chain->class == WALL_GPU && loops->are_ranks);
        uint64_t key = key_of(chain);
        struct spot *spot = find_spot(comparison, key) ?: add_spot(comparison, key);
        if (!spot)
            continue;
        spot->of_all += 1 / (float)(loops->count - 1);
        spot->of_seat[at] += 1 / (float)(loops->count - 1);
        spot->ticks[at]++;
    }
    return is_compared;
}

static uint32_t ticks_at_own_work(const struct rank_comparison *comparison,
                                  const struct thread_history *loop)
{
    size_t at = seat_of(comparison, loop);

    return at < comparison->seat_count ? comparison->seats[at].ticks_at_own_work : 0;
}

struct thread_history *comparison_latest(const struct rank_comparison *comparison,
                                         const struct loops *loops)
{
    struct thread_history *latest = loops->threads[0];

    for (size_t i = 1; i < loops->count; i++)
        if (ticks_at_own_work(comparison, loops->threads[i]) >
            ticks_at_own_work(comparison, latest) * 21 / 20)
            latest = loops->threads[i];
    return latest;
}

static int compare_counts(const void *left, const void *right)
{
    return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

uint32_t comparison_lead(const struct rank_comparison *comparison,
                         const struct thread_history *loop)
{
    uint32_t others[WALL_MAX_RANKS];
    size_t own = seat_of(comparison, loop), count = 0;

    for (size_t at = 0; at < comparison->seat_count; at++)
        if (at != own)
            others[count++] = comparison->seats[at].ticks_waiting;
    if (!count || own == comparison->seat_count)
        return 0;
    qsort(others, count, sizeof(*others), compare_counts);
    uint32_t median = (others[(count - 1) / 2] + others[count / 2]) / 2;
    return median - MIN(comparison->seats[own].ticks_waiting, median);
}

double comparison_peers_share(const struct rank_comparison *comparison, const struct chain *chain)
{
    const struct spot *spot = find_spot(comparison, key_of(chain));
    size_t at = seat_of(comparison, chain->loop.thread);

    return spot && at < comparison->seat_count && spot->ticks[at]
               ? MAX(spot->of_all - spot->of_seat[at], 0) / (double)spot->ticks[at]
               : 1;
}

void comparison_done(struct rank_comparison *comparison)
{
    struct spot *spot = comparison->spots;

    HASH_CLEAR(hh, comparison->spots);
    while (spot)
        free(TAKE_OR(spot, spot->hh.next));
}
