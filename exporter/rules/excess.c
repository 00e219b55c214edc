#include "exporter/rules/excess.h"

#include <math.h>
#include <sys/param.h>

#include "exporter/base/clock.h"

enum { SAMPLED_PEERS = 16 };

struct line {
    const struct wall_row *row;
    struct frame frame;
    double seconds, peers_s;
};

struct lines {
    struct line items[WALL_MAX_ROWS];
    size_t count;
};

/* Each is within the one before. */
enum likeness { SAME_RANK, SAME_CAUSE, SAME_FUNCTION, SAME_LINE };

static bool is_own_work(const struct wall_key *key)
{
    return key->class != WALL_REPLICA && key->class != WALL_GPU && key->class != WALL_IDLE &&
           key->phase != PHASE_IMPORT;
}

static void list_lines(const struct replica *replica, struct lines *ret_lines)
{
    const struct wall_rows *rows = &replica->sum.wall_rows;

    ret_lines->count = 0;
    for (size_t i = 0; i < MIN(rows->count, WALL_MAX_ROWS); i++) {
        const struct wall_row *row = &rows->items[i];
        struct line line = {row, .seconds = seconds_of(row->amounts[AMOUNT_TIME]),
                            .peers_s = seconds_of(row->amounts[AMOUNT_PEERS])};

        stack_own_frame(row->key.stack, &line.frame);
        if (is_own_work(&row->key))
            ret_lines->items[ret_lines->count++] = line;
    }
}

static bool is_same_function(const struct frame *a, const struct frame *b)
{
    return strcmp(a->function, b->function) == 0 && strcmp(a->file, b->file) == 0;
}

static bool are_alike(const struct line *a, const struct line *b, enum likeness likeness)
{
    return a->row->key.rank == b->row->key.rank &&
           (likeness < SAME_CAUSE || a->row->key.cause == b->row->key.cause) &&
           (likeness < SAME_FUNCTION || is_same_function(&a->frame, &b->frame)) &&
           (likeness < SAME_LINE ||
            (a->frame.line == b->frame.line && a->row->key.class == b->row->key.class));
}

/* Of all the lines in that one's class and place. */
static double seconds_at(const struct lines *lines, const struct line *line)
{
    double seconds = 0;

    for (const struct line *other = lines->items; other < lines->items + lines->count; other++)
        if (other->row->key.class == line->row->key.class &&
            other->frame.line == line->frame.line && is_same_function(&other->frame, &line->frame))
            seconds += other->seconds;
    return seconds;
}

static bool is_peer(const struct replica *replica, const struct replica *other)
{
    return other != replica && replica_trains_in_step(other) &&
           other->sum.start_ns < replica->sum.end_ns && replica->sum.start_ns < other->sum.end_ns;
}

static void compare_with_replicas(const struct summary *summary, const struct replica *replica,
                                  struct lines *lines)
{
    double theirs_s[WALL_MAX_ROWS] = {0}, observed_s = 0;
    struct lines theirs;

    for (size_t i = 0, sampled = 0; i < summary->replica_count && sampled < SAMPLED_PEERS; i++) {
        if (!is_peer(replica, &summary->replicas[i]))
            continue;
        sampled++;
        observed_s += seconds_of(summary->replicas[i].sum.observed_ns);
        list_lines(&summary->replicas[i], &theirs);
        for (size_t at = 0; at < lines->count; at++)
            theirs_s[at] += seconds_at(&theirs, &lines->items[at]);
    }
    for (size_t at = 0; observed_s > 0 && at < lines->count; at++) {
        struct line *line = &lines->items[at];

        line->peers_s = theirs_s[at] * seconds_of(replica->sum.observed_ns) / observed_s *
                        line->seconds / fmax(seconds_at(lines, line), 1e-9);
    }
}

static double excess_like(const struct lines *lines, const struct line *line,
                          enum likeness likeness)
{
    double seconds = 0;

    for (const struct line *other = lines->items; other < lines->items + lines->count; other++)
        seconds += are_alike(line, other, likeness) ? other->seconds - other->peers_s : 0;
    return seconds;
}

/* Narrows down from the rank to the line. Rows are heaviest first, and the first of equals stays.
 */
static const struct line *most_in_excess(const struct lines *lines)
{
    const struct line *best = lines->items;

    for (enum likeness likeness = SAME_RANK; likeness <= SAME_LINE; likeness++) {
        const struct line *within = best;

        for (const struct line *line = lines->items; line < lines->items + lines->count; line++)
            if ((likeness == SAME_RANK || are_alike(within, line, likeness - 1)) &&
                excess_like(lines, line, likeness) > excess_like(lines, best, likeness))
                best = line;
    }
    return best;
}

struct excess excess_of(const struct summary *summary, const struct replica *replica, double late_s)
{
    struct lines lines;
    double all_s = 0;

    list_lines(replica, &lines);
    if (!lines.count)
        return (struct excess){0};
    if (seconds_of(replica->sum.totals[TOTAL_WALL_LEAD]) < late_s / 2)
        compare_with_replicas(summary, replica, &lines);
    const struct line *best = most_in_excess(&lines);
    struct excess excess = {{.key = best->row->key},
                            .seconds = fmax(excess_like(&lines, best, SAME_FUNCTION), 0)};

    for (const struct line *line = lines.items; line < lines.items + lines.count; line++) {
        all_s += line->seconds - line->peers_s;
        if (are_alike(best, line, SAME_LINE))
            wall_row_add_amounts(&excess.chain, line->row);
    }
    excess.rank_share = excess_like(&lines, best, SAME_RANK) / fmax(all_s, 1e-9);
    return excess;
}

void excess_peers_shares(const struct replica *replica, float shares[CAUSE_COUNT])
{
    const struct wall_rows *rows = &replica->sum.wall_rows;
    double own_ns[CAUSE_COUNT + 1] = {0}, peers_ns[CAUSE_COUNT + 1] = {0};

    for (size_t i = 0; i < rows->count; i++) {
        own_ns[rows->items[i].key.cause] += (double)rows->items[i].amounts[AMOUNT_TIME];
        peers_ns[rows->items[i].key.cause] += (double)rows->items[i].amounts[AMOUNT_PEERS];
    }
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        shares[cause] = own_ns[cause] > 0 ? (float)fmin(peers_ns[cause] / own_ns[cause], 1) : 1;
}
