#include "exporter/rules/standstill.h"

#include <ctype.h>
#include <math.h>
#include <signal.h>
#include <sys/param.h>

#include "exporter/base/text.h"

/* A job that is killed for hanging takes a while to go. */
#define TEARDOWN_NS (60 * NS_PER_S)
/* One long kernel, or a replica that has yet to be scheduled, is no hang. */
#define PATIENCE_S 300

enum { MAX_GROUPS = 32, NAMED_GROUPS = 5 };

/* Ranks that stand in one place. */
struct group {
    const struct replica *replica; /* of its first */
    struct wall_row row;
};

struct standstill {
    struct group groups[MAX_GROUPS];
    size_t count;
    double seconds;
    uint64_t end_ns;
};

/* Those that took part, and were there together with the last of them to start. */
static bool is_of_last_attempt(const struct summary *summary, const struct replica *replica,
                               uint64_t *last_start_ns)
{
    for (size_t i = 0, count = *last_start_ns ? 0 : summary->replica_count; i < count; i++)
        if (replica_trains_in_step(&summary->replicas[i]))
            *last_start_ns = MAX(*last_start_ns, summary->replicas[i].sum.start_ns);
    return replica_trains_in_step(replica) && replica->sum.end_ns > *last_start_ns;
}

static int64_t fact_of(const struct replica *replica, const char *key)
{
    return attrs_int(&replica->sum.facts, key, 0);
}

struct first_end first_end_of(const struct summary *summary)
{
    struct first_end first = {0};
    uint64_t last_start_ns = 0;
    size_t ranks = 0, alike = 0;

    for (size_t i = 0; i < summary->replica_count; i++) {
        const struct replica *replica = &summary->replicas[i];
        uint64_t time_ns = fact_of(replica, "runprobe.first_end.unix_nano");

        if (!is_of_last_attempt(summary, replica, &last_start_ns))
            continue;
        ranks += MAX(replica->sum.ranks.count, 1);
        if (time_ns && (!first.replica || time_ns < first.end.time_ns))
            first = (struct first_end){replica,
                                       {time_ns, (int)fact_of(replica, "runprobe.first_end.rank"),
                                        (int)fact_of(replica, "runprobe.first_end.exit_code"),
                                        (int)fact_of(replica, "runprobe.first_end.signal")}};
    }
    for (size_t i = 0; first.end.signal == SIGKILL && i < summary->replica_count; i++)
        alike += llabs(fact_of(&summary->replicas[i], "runprobe.first_end.unix_nano") -
                       (int64_t)first.end.time_ns) < (int64_t)NS_PER_S &&
                 fact_of(&summary->replicas[i], "runprobe.first_end.signal") == SIGKILL;
    return ranks > 1 && alike < 2 ? first : (struct first_end){0};
}

struct phrase first_end_phrase(const struct summary *summary, const struct first_end *first)
{
    struct phrase phrase = rank_phrase(summary, first->replica, first->end.rank + 1);

    phrase.text[0] = (char)toupper((unsigned char)phrase.text[0]);
    if (first->end.signal)
        SAY_MORE(phrase.text, " died first, of SIG%s.", sigabbrev_np(first->end.signal) ?: "?");
    else
        SAY_MORE(phrase.text, " %s first, with status %d.", first->end.exit_code ? "died" : "ended",
                 first->end.exit_code);
    return phrase;
}

static bool waits_for_ranks(const struct group *group)
{
    return group->row.key.class == WALL_REPLICA || group->row.key.class == WALL_GPU;
}

/* "in all_reduce at train.py:120": the function that the user's line called, or else its own. */
static struct phrase stand_phrase(const char *stack)
{
    struct frame frame, called = {0};
    struct phrase phrase = {""};

    for (const char *cursor = stack; stack_next(&cursor, &frame);) {
        if (!frame.in_library) {
            SAY(phrase.text, " in %s at %s", called.function[0] ? called.function : frame.function,
                frame.file);
            if (frame.line)
                SAY_MORE(phrase.text, ":%d", frame.line);
            return phrase;
        }
        called = called.function[0] && strstr(frame.function, "wrap") ? called : frame;
    }
    return place_phrase(stack);
}

static void add_group(struct standstill *standstill, const struct replica *replica,
                      const struct wall_row *row)
{
    struct group *group = standstill->groups, *end = group + standstill->count;

    while (group < end && (group->row.key.class != row->key.class ||
                           strcmp(stand_phrase(group->row.key.stack).text,
                                  stand_phrase(row->key.stack).text) != 0))
        group++;
    if (group < end)
        group->row.amounts[AMOUNT_RANKS] += row->amounts[AMOUNT_RANKS];
    else if (standstill->count < MAX_GROUPS)
        standstill->groups[standstill->count++] = (struct group){replica, *row};
    standstill->seconds = fmin(standstill->seconds, seconds_of(row->amounts[AMOUNT_TIME]));
}

/* One that ended well got past it. */
static bool still_stands(const struct replica *replica)
{
    uint64_t until_ns = fact_of(replica, "runprobe.wall.stands_unix_nano");
    const char *reason = attrs_string(&replica->sum.facts, "runprobe.pod.end_reason");

    return until_ns && strcmp(reason, "Completed") != 0 &&
           until_ns + (replica->ended ? TEARDOWN_NS : NS_PER_S) >= replica->sum.end_ns;
}

/* False unless each replica stands, or had ended. */
static bool gather(const struct summary *summary, struct standstill *standstill)
{
    uint64_t last_start_ns = 0, moved_ns = 0;

    for (size_t i = 0; i < summary->replica_count; i++) {
        const struct replica *replica = &summary->replicas[i];
        AUTO_ROWS rows = {0};

        if (!is_of_last_attempt(summary, replica, &last_start_ns))
            continue;
        if (!still_stands(replica)) {
            moved_ns = MAX(moved_ns, replica->sum.end_ns);
            continue;
        }
        wall_rows_add_text(&rows, attrs_string(&replica->sum.facts, "runprobe.wall.stands"));
        for (size_t at = 0; at < rows.count; at++)
            add_group(standstill, replica, &rows.items[at]);
        standstill->end_ns =
            MAX(standstill->end_ns, (uint64_t)fact_of(replica, "runprobe.wall.stands_unix_nano"));
    }
    return standstill->count && moved_ns + ns_of(standstill->seconds / 2) < standstill->end_ns;
}

static bool is_hang(const struct standstill *standstill)
{
    bool some_wait = false, all_on_gpus = true, some_join = false;

    for (const struct group *group = standstill->groups;
         group < standstill->groups + standstill->count; group++) {
        some_wait |= waits_for_ranks(group);
        all_on_gpus &= group->row.key.class == WALL_GPU;
        some_join |= group->row.key.detail == DETAIL_JOINING;
    }
    return some_wait && (standstill->seconds >= PATIENCE_S || !(all_on_gpus || some_join));
}

/* The odd one out comes last. */
static int waiting_and_larger_first(const void *left, const void *right)
{
    const struct group *a = left, *b = right;

    return COMPARE(waits_for_ranks(b), waits_for_ranks(a))
               ?: COMPARE(b->row.amounts[AMOUNT_RANKS], a->row.amounts[AMOUNT_RANKS])
               ?: COMPARE(a->row.key.rank, b->row.key.rank);
}

static void tell_stands(const struct summary *summary, const struct standstill *standstill,
                        struct finding *finding)
{
    SAY_MORE(finding->summary, "%sNo rank has moved for %s:", finding->summary[0] ? " " : "",
             DURATION(ns_of(standstill->seconds)));
    for (size_t i = 0; i < standstill->count; i++) {
        const struct group *group = &standstill->groups[i];
        struct phrase who = rank_phrase(summary, group->replica, group->row.key.rank);

        if (i + 1 >= NAMED_GROUPS && i + 1 < standstill->count)
            continue;
        if (group->row.amounts[AMOUNT_RANKS] > 1)
            SAY(who.text, "%d", (int)group->row.amounts[AMOUNT_RANKS]);
        SAY_MORE(finding->summary, "%s %s%s", i ? ";" : "", who.text,
                 stand_phrase(group->row.key.stack).text);
        if (group->row.key.class != WALL_REPLICA || !group->row.key.stack[0])
            SAY_MORE(finding->summary, "%s %s", group->row.key.stack[0] ? "," : "",
                     wall_class_meanings[group->row.key.class]);
    }
    SAY_MORE(finding->summary, "%s.",
             standstill->count > NAMED_GROUPS ? "; and more elsewhere" : "");
}

static void advise(const struct summary *summary, const struct group *odd, bool has_ended,
                   struct finding *finding)
{
    struct subject subject = subject_of(summary, odd->replica, odd->row.key.cause);

    subject.chain = odd->row;
    if (odd->row.key.cause != CAUSE_NONE)
        word_cause(&subject, odd->row.key.cause, finding);
    else if (has_ended)
        SAY(finding->advice,
            "The others wait for the rank that is gone. Find out why it ended, and "
            "give every rank as many batches.");
    else if (odd->row.key.detail == DETAIL_JOINING)
        SAY(finding->advice, "Check that every replica was started, and that all have the same "
                             "world size and master's address.");
    else
        SAY(finding->advice,
            "Every rank must call the same collectives in the same order. Look for a branch on the "
            "rank or on the data, or else for a fault of the network (NCCL_DEBUG=INFO).");
    finding->summary[0] = '\0';
}

void find_standstill(struct findings *findings)
{
    const struct diagnosis *diagnosis = findings->diagnosis;
    const struct summary *summary = diagnosis->summary;
    AUTO(free) struct standstill *standstill = calloc(1, sizeof(*standstill));

    if (!standstill || summary_is_service(summary))
        return;
    standstill->seconds = diagnosis->observed_s;
    if (!gather(summary, standstill) || !is_hang(standstill))
        return;
    qsort(standstill->groups, standstill->count, sizeof(struct group), waiting_and_larger_first);
    const struct group *odd = &standstill->groups[standstill->count - 1];
    const struct first_end first = first_end_of(summary);
    bool has_ended = first.replica && first.end.time_ns < standstill->end_ns;
    enum cause cause = odd->row.key.cause;
    struct finding *finding = &findings->items[findings->count ? findings->count - 1 : 0];

    /* A thread that is stuck in the kernel has been told of, and this is the rest of that story. */
    if (cause == CAUSE_NONE || findings->hung_s[cause] <= 0) {
        finding = add_finding(findings, "deadlock", "a hang", odd->replica);
        SAY(finding->title, "The ranks hang");
        advise(summary, odd, has_ended, finding);
        finding->end_ns = standstill->end_ns;
        finding->start_ns = standstill->end_ns - ns_of(standstill->seconds);
    }
    for (int i = 0; i < ESTIMATES; i++)
        finding->seconds[i] = fmax(finding->seconds[i], standstill->seconds);
    finding->chain = odd->row;
    tell_stands(summary, standstill, finding);
    if (has_ended)
        SAY_MORE(finding->summary, " %s", first_end_phrase(summary, &first).text);
    findings->stood_s = standstill->seconds;
    if (cause != CAUSE_NONE)
        findings->hung_s[cause] = finding->seconds[ESTIMATE_LIKELY];
}
