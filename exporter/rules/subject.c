#include "exporter/rules/subject.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "exporter/base/text.h"

static bool is_of_cause(const struct wall_key *key, enum cause cause)
{
    /* These two are parts of other causes, which are told apart by totals. */
    if (cause == CAUSE_DNS_SEARCH)
        return key->cause == CAUSE_DNS_SLOW;
    if (cause == CAUSE_YIELDED)
        return key->cause == CAUSE_THROTTLED || key->cause == CAUSE_NEIGHBOR;
    return key->cause == cause;
}

static bool same_function(const char *stack, const char *other)
{
    struct frame a = {0}, b = {0};

    stack_own_frame(stack, &a);
    stack_own_frame(other, &b);
    return strcmp(a.function, b.function) == 0 && strcmp(a.file, b.file) == 0;
}

static bool are_alike(const struct wall_key *a, const struct wall_key *b)
{
    return a->cause == b->cause && a->class == b->class &&
           (a->detail == b->detail || a->class != WALL_NETWORK) && !a->thread[0] == !b->thread[0] &&
           strcmp(a->peer_name[0] ? a->peer_name : a->peer,
                  b->peer_name[0] ? b->peer_name : b->peer) == 0 &&
           same_function(a->stack, b->stack);
}

/* Rows are heaviest first, so each group keeps the key of its heaviest. */
static struct wall_row main_chain(const struct wall_rows *rows, enum cause cause)
{
    struct wall_row best = {0};
    double best_weight = 0;

    for (const struct wall_row *row = rows->items; row && row < rows->items + rows->count; row++) {
        if (!is_of_cause(&row->key, cause))
            continue;
        struct wall_row group = {.key = row->key};
        for (const struct wall_row *other = row; other < rows->items + rows->count; other++)
            if (are_alike(&row->key, &other->key))
                wall_row_add_amounts(&group, other);
        /* Rows that lost their detail are many chains, not one. */
        double weight = (double)group.amounts[AMOUNT_TIME] * (row->key.stack[0] ? 4 : 1);
        if (weight > best_weight) {
            best = group;
            best_weight = weight;
        }
    }
    return best;
}

struct subject subject_of(const struct summary *summary, const struct replica *replica,
                          enum cause cause)
{
    return (struct subject){summary, replica, replica->sum.totals,
                            fmax(seconds_of(replica->sum.observed_ns), 1e-6),
                            main_chain(&replica->sum.wall_rows, cause)};
}

struct phrase place_phrase(const char *stack)
{
    struct phrase phrase = {""};
    struct frame frame;

    if (stack_own_frame(stack, &frame))
        SAY(phrase.text, " in %s", frame_text(frame.function, frame.file, frame.line).text);
    return phrase;
}

struct phrase rank_phrase(const struct summary *summary, const struct replica *replica, int rank)
{
    struct phrase phrase = {""};
    char label[128];

    if (rank)
        SAY(phrase.text, "rank %d%s", rank - 1, summary->replica_count > 1 ? " of " : "");
    if (!rank || summary->replica_count > 1)
        SAY_MORE(phrase.text, "%s", replica_label(replica, label));
    return phrase;
}

bool waits_for_workers(const struct subject *subject)
{
    return subject->chain.key.thread[0] && worker_count(&subject->chain) &&
           subject->chain.key.detail != DETAIL_DEAD_WORKER;
}

bool blocks_event_loop(const struct subject *subject)
{
    return subject->chain.key.on_event_loop;
}

uint64_t worker_count(const struct wall_row *chain)
{
    uint64_t ns = MAX(chain->amounts[AMOUNT_TIME], 1);

    return (chain->amounts[AMOUNT_WORKERS] + ns / 2) / ns;
}

const char *actor_of(const struct subject *subject)
{
    return !waits_for_workers(subject)         ? "The loop"
           : worker_count(&subject->chain) > 1 ? "They"
                                               : "It";
}

struct phrase actor_place(const struct subject *subject)
{
    return place_phrase(waits_for_workers(subject) ? subject->chain.key.end_stack
                                                   : subject->chain.key.stack);
}

struct phrase workers_phrase(const struct wall_row *chain)
{
    uint64_t count = worker_count(chain);
    const char *kind = chain->key.phase == PHASE_DATA ? "loader " : "";
    struct phrase phrase;

    if (count > 1)
        SAY(phrase.text, "its %" PRIu64 " %sworkers", count, kind);
    else if (count && text_ends_with(chain->key.thread, "(worker)"))
        SAY(phrase.text, "its %sworker", kind);
    else
        SAY(phrase.text, "%s", chain->key.thread);
    return phrase;
}

void tell_chain(const struct subject *subject, double run_s, struct finding *finding)
{
    const struct wall_key *key = &subject->chain.key;
    double seconds = finding->seconds[ESTIMATE_LIKELY];
    char own[sizeof(finding->summary)], lead[2 * sizeof(struct phrase) + 32] = "";

    finding->chain = subject->chain;
    if (!sum_has_wall(&subject->replica->sum))
        return;
    memcpy(own, finding->summary, sizeof(own));
    if (waits_for_workers(subject) && key->class != WALL_GIL)
        SAY(lead, "the loop waited%s for %s. ", place_phrase(key->stack).text,
            workers_phrase(&subject->chain).text);
    else if (islower((unsigned char)own[1]))
        own[0] = (char)tolower((unsigned char)own[0]);
    SAY(finding->summary, "%.0f%% of the run (%s): %s%.500s", 100 * seconds / fmax(run_s, 1e-6),
        DURATION(ns_of(seconds)), lead, own);
}

bool chain_has_frame_in(const struct subject *subject, const char *path)
{
    const struct wall_key *key = &subject->chain.key;
    char mark[48];

    snprintf(mark, sizeof(mark), "@%s", path);
    return strstr(key->stack, mark) || strstr(key->end_stack, mark);
}

bool uses_data_loader(const struct subject *subject)
{
    return chain_has_frame_in(subject, "torch/utils/data/") ||
           chain_has_frame_in(subject, "accelerate/data_loader") ||
           strcmp(subject->chain.key.thread, "pt_data_worker") == 0;
}

double idle_cpus(const struct subject *subject)
{
    const uint64_t *amounts = subject->chain.amounts;
    double idle = (double)amounts[AMOUNT_IDLE_CPUS] / fmax((double)amounts[AMOUNT_TIME], 1);
    double quota = limit_of(subject, "cpu_cores");
    double used = seconds_of(subject->totals[TOTAL_CPU_TIME]) / subject->observed_s;

    return floor(fmin(idle, quota > 0 ? fmax(quota - used, 0) : idle) + 0.3);
}

struct phrase overlap_advice(const struct subject *subject)
{
    double idle = idle_cpus(subject);
    struct phrase phrase;
    char room[48] = "";

    if (idle >= 1)
        SAY(room, "; %.0f %s idle", idle, idle > 1 ? "CPUs were" : "CPU was");
    if (uses_data_loader(subject))
        SAY(phrase.text, "raise the DataLoader's num_workers%s", room);
    else if (waits_for_workers(subject))
        SAY(phrase.text, "%s%s",
            worker_count(&subject->chain) > 1 ? "use more workers"
                                              : "do more of it at once, ahead of the loop",
            room);
    else
        SAY(phrase.text, "do it in a background thread, so that the loop goes on meanwhile");
    return phrase;
}

double cores_usable(const struct subject *subject)
{
    double cpus = limit_of(subject, "cpus")
                      ?: attrs_number(&subject->replica->sum.resource, "runprobe.host.cpus", 1);

    cpus = (double)subject->chain.amounts[AMOUNT_CPUS] ?: cpus;
    return fmax(fmin(floor(limit_of(subject, "cpu_cores") ?: cpus), cpus), 1);
}

uint64_t mean_wait_ns(const struct subject *subject)
{
    const uint64_t *amounts = subject->chain.amounts;

    return amounts[AMOUNT_WAITS]
               ? ns_of((double)amounts[AMOUNT_TIME] / (double)amounts[AMOUNT_WAITS])
               : 0;
}

const struct row *worst_row(const struct subject *subject, enum breakdown_kind kind)
{
    const struct breakdown *table = &subject->replica->sum.breakdowns[kind];

    return table->count ? &table->rows[0] : NULL;
}

const char *event_text(const struct subject *subject, const char *name, const char *key)
{
    const struct worst_event *worst = summary_event(subject->summary, name);

    return worst ? attrs_string(&worst->event.attrs, key) : "";
}

void cite_threads(const struct subject *subject, enum reason reason, struct finding *out)
{
    const struct breakdown *threads = &subject->replica->sum.breakdowns[BREAKDOWN_THREADS];
    const struct row *worst = NULL;

    for (size_t i = 0; i < threads->count; i++)
        if (!worst || threads->rows[i].values[1 + reason] > worst->values[1 + reason])
            worst = &threads->rows[i];
    if (worst && worst->values[1 + reason] >= subject->totals[TOTAL_OFFCPU + reason] / 20 * 19)
        add_line(out->evidence, "Threads named %s waited %s.", worst->name,
                 DURATION(worst->values[1 + reason]));
    else if (worst)
        add_line(out->evidence, "Threads waited %s in all, %s of it in threads named %s.",
                 DURATION(subject->totals[TOTAL_OFFCPU + reason]),
                 DURATION(worst->values[1 + reason]), worst->name);
}
