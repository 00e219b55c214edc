/* Orders and totals a summary, and looks things up in the finished one. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "exporter/base/text.h"
#include "exporter/report/summary.h"

static int compare_replicas(const void *a, const void *b)
{
    const struct replica *left = a, *right = b;
    int64_t index = attrs_int(&left->facts, "ml.replica.index", -1) -
                    attrs_int(&right->facts, "ml.replica.index", -1);

    return strcmp(attrs_string(&left->facts, "ml.replica.role"), attrs_string(&right->facts, "ml.replica.role"))
        ?: (index > 0) - (index < 0)
        ?: (left->start_ns > right->start_ns) - (left->start_ns < right->start_ns)
        ?: strcmp(left->key, right->key);
}

static int longer_first(const void *a, const void *b)
{
    const struct span_event *left = a, *right = b;

    return (event_seconds(left) < event_seconds(right)) -
                   (event_seconds(left) > event_seconds(right))
               ?: strcmp(left->name, right->name);
}

static int earlier_first(const void *a, const void *b)
{
    const struct timed_costs *left = a, *right = b;

    return (left->start_ns > right->start_ns) - (left->start_ns < right->start_ns);
}

static void rank_breakdowns(struct sums *sums)
{
    for (int kind = 0; kind < BREAKDOWN_KINDS; kind++)
        breakdown_rank(sums->breakdowns, kind, BREAKDOWN_MAX_ROWS);
}

void summary_finish(struct summary *summary)
{
    struct run_outline *outline = &summary->outline;

    outline->start_ns = outline->end_ns;
    outline->replica_count = summary->replica_count;
    outline->ended = true;
    if (summary->replica_count > 1)
        qsort(summary->replicas, summary->replica_count, sizeof(struct replica), compare_replicas);
    qsort(summary->events, summary->event_count, sizeof(struct worst_event), longer_first);
    for (size_t i = 0; i < summary->replica_count; i++) {
        struct replica *replica = &summary->replicas[i];

        outline->start_ns = MIN(outline->start_ns, replica->start_ns);
        outline->ended &= replica->ended;
        for (int total = 0; total < TOTAL_COUNT; total++) {
            summary->sums.totals[total] += replica->sums.totals[total];
            summary->sums.measured[total] |= replica->sums.measured[total];
        }
        breakdowns_merge(summary->sums.breakdowns, replica->sums.breakdowns);
        rank_breakdowns(&replica->sums);
        if (replica->stretch_count > 1)
            qsort(replica->stretches, replica->stretch_count, sizeof(struct timed_costs),
                  earlier_first);
    }
    rank_breakdowns(&summary->sums);
    yields_settle(summary);
}

const char *replica_label(const struct replica *replica, char label[128])
{
    const char *role = attrs_string(&replica->facts, "ml.replica.role");
    const char *pod = attrs_string(&replica->resource, "k8s.pod.name");
    int64_t index = attrs_int(&replica->facts, "ml.replica.index", -1);

    if (role[0] && index >= 0)
        snprintf(label, 128, "%.100s-%" PRId64, role, index);
    else
        text_clean(label, 128, pod[0] ? pod : attrs_string(&replica->resource, "host.name"),
                   SIZE_MAX);
    return label;
}

const struct replica *summary_replica_at(const struct summary *summary, const char *address)
{
    char padded[128], wanted[128];

    snprintf(wanted, sizeof(wanted), " %s ", address);
    for (size_t i = 0; address[0] && i < summary->replica_count; i++) {
        snprintf(padded, sizeof(padded), " %s ",
                 attrs_string(&summary->replicas[i].facts, "runprobe.pod.addresses"));
        if (strstr(padded, wanted))
            return &summary->replicas[i];
    }
    return NULL;
}

const struct worst_event *summary_event(const struct summary *summary, const char *name)
{
    for (size_t i = 0; i < summary->event_count; i++)
        if (strcmp(summary->events[i].event.name, name) == 0)
            return &summary->events[i];
    return NULL;
}

const struct replica *summary_replica_of(const struct summary *summary,
                                         const struct worst_event *event)
{
    for (size_t i = 0; event && i < summary->replica_count; i++)
        if (summary->replicas[i].key == event->replica)
            return &summary->replicas[i];
    return NULL;
}
