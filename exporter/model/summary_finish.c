/* Orders and totals a summary, and looks things up in the finished one. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "exporter/base/text.h"
#include "exporter/model/summary.h"

static int compare_replicas(const void *a, const void *b)
{
    const struct replica *left = a, *right = b;
    int64_t index = attrs_int(&left->sum.facts, "ml.replica.index", -1) -
                    attrs_int(&right->sum.facts, "ml.replica.index", -1);

    return strcmp(attrs_string(&left->sum.facts, "ml.replica.role"), attrs_string(&right->sum.facts, "ml.replica.role"))
        ?: (index > 0) - (index < 0)
        ?: COMPARE(left->sum.start_ns, right->sum.start_ns)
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

void replica_sort_stretches(struct replica *replica)
{
    if (replica->stretch_count > 1)
        qsort(replica->stretches, replica->stretch_count, sizeof(struct timed_costs),
              earlier_first);
}

static void rank_breakdowns(struct sum *sum)
{
    for (int kind = 0; kind < BREAKDOWN_KINDS; kind++)
        breakdown_rank(sum->breakdowns, kind, BREAKDOWN_MAX_ROWS);
    wall_rows_sort(&sum->wall_rows);
}

void summary_finish(struct summary *summary)
{
    struct sum *sum = &summary->sum;
    bool ended = true;

    if (summary->replica_count > 1)
        qsort(summary->replicas, summary->replica_count, sizeof(struct replica), compare_replicas);
    qsort(summary->events, summary->event_count, sizeof(struct worst_event), longer_first);
    for (size_t i = 0; i < summary->replica_count; i++) {
        struct replica *replica = &summary->replicas[i];

        ended &= replica->ended;
        replica->addresses = attrs_string(&replica->sum.facts, "runprobe.pod.addresses");
        sum_add(sum, &replica->sum);
        rank_breakdowns(&replica->sum);
        replica_sort_stretches(replica);
    }
    rank_breakdowns(sum);
    summary->outline =
        (struct run_outline){{0}, sum->start_ns, sum->end_ns, summary->replica_count, ended};
    for (size_t i = 0; i < sum->facts.count; i++)
        if (text_starts_with(sum->facts.items[i].key, "ml.run."))
            attrs_set(&summary->arena, &summary->outline.run, &sum->facts.items[i]);
}

const char *replica_label(const struct replica *replica, char label[128])
{
    const char *role = attrs_string(&replica->sum.facts, "ml.replica.role");
    const char *pod = attrs_string(&replica->sum.resource, "k8s.pod.name");
    int64_t index = attrs_int(&replica->sum.facts, "ml.replica.index", -1);

    if (role[0] && index >= 0)
        snprintf(label, 128, "%.100s-%" PRId64, role, index);
    else
        text_clean(label, 128, pod[0] ? pod : attrs_string(&replica->sum.resource, "host.name"),
                   SIZE_MAX);
    return label;
}

bool replica_trains(const struct replica *replica)
{
    static const char *const roles[] = {"launcher", "ps", "evaluator", "scheduler", "head"};

    for (size_t i = 0; i < ARRAY_SIZE(roles); i++)
        if (strcasecmp(attrs_string(&replica->sum.facts, "ml.replica.role"), roles[i]) == 0)
            return false;
    return true;
}

bool replica_is_in_step(const struct replica *replica)
{
    return !attrs_bool(&replica->sum.facts, "ml.replica.apart");
}

bool replica_trains_in_step(const struct replica *replica)
{
    return replica_is_in_step(replica) && replica_trains(replica);
}

bool summary_is_service(const struct summary *summary)
{
    return strcmp(attrs_string(&summary->outline.run, "ml.run.kind"), "service") == 0;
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
