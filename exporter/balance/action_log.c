#include "exporter/balance/action_log.h"

#include <math.h>
#include <sys/param.h>

#include "exporter/base/text.h"
#include "exporter/model/window.h"

#define NEVER_S 1e9

enum { MOST_SPANS = 512, ASSUMED_REPLICAS = 64, DOUBLINGS = 16 };

static bool stands(const struct action_log *log)
{
    return log->restrained || log->rations;
}

static void count_time(struct action_log *log, uint64_t now_ns)
{
    if (!stands(log))
        return;
    for (int i = 0; i < RATIONS; i++)
        log->rationed_ns[i] += log->rations >> i & 1 ? now_ns - log->end_ns : 0;
    log->restrained_ns += log->restrained ? now_ns - log->end_ns : 0;
    log->quota_ns += log->by_quota ? now_ns - log->end_ns : 0;
    log->end_ns = now_ns;
}

static void reach(struct action_log *log, uint64_t now_ns)
{
    count_time(log, now_ns);
    log->start_ns = log->start_ns ?: now_ns;
    log->end_ns = now_ns;
}

/* The first ones and the latest are kept. */
void action_log_add(struct action_log *log, const struct action *action)
{
    reach(log, action->time_ns);
    if (log->event_count == ACTION_LOG_EVENTS) {
        log->event_count--;
        log->dropped_events++;
    }
    log->events[log->event_count++] = *action;
}

void action_log_set_restraint(struct action_log *log, const struct restraint *restraint,
                              uint64_t now_ns)
{
    reach(log, now_ns);
    log->restrained = restraint->active;
    log->by_quota = restraint->quota_cores > 0;
}

void action_log_set_ration(struct action_log *log, enum resource resource, bool is_active,
                           uint64_t now_ns)
{
    reach(log, now_ns);
    log->rations = (log->rations & ~(1U << resource)) | (unsigned)is_active << resource;
}

/* A quarter of a pod's spans come at once. Then the gap grows from a minute to some weeks. */
static double least_gap_s(const struct action_log *log, const struct run_identity *run)
{
    int replicas = run->replica_count > 0 ? run->replica_count
                   : run->role[0]         ? ASSUMED_REPLICAS
                                          : 1;
    int most = MIN(ACTION_TRACE_BYTES / ACTION_SPAN_BYTES / replicas, MOST_SPANS);
    double spent = (double)log->spans / MAX(most, 1);

    /* The last one is kept for the pod's end. */
    if (log->spans + 1 >= (uint64_t)most)
        return NEVER_S;
    return spent < 0.25 ? 0 : 60 * exp2(DOUBLINGS * (spent - 0.25) / 0.75);
}

bool action_log_is_due(const struct action_log *log, const struct action_subject *subject,
                       uint64_t now_ns)
{
    uint64_t gap_ns = now_ns - log->last_span_ns;

    return (log->event_count || (stands(log) && gap_ns >= subject->window_ns)) &&
           seconds_of(gap_ns) >= least_gap_s(log, &subject->pod->run);
}

static void add_event(const struct action *action, const struct action_subject *subject,
                      uint64_t wall_offset_ns, struct arena *arena, struct span *span)
{
    struct span_event *event = ARENA_APPEND(arena, span->events, span->event_count);
    char name[64];

    if (!event)
        return;
    snprintf(name, sizeof(name), "runprobe.balance.%s", balance_action_names[action->kind]);
    event->name = arena_text(arena, name);
    event->time_ns = action->time_ns + wall_offset_ns;
    attrs_set_string(arena, &event->attrs, "ml.run.id", subject->pod->run.id);
    attrs_set_string(arena, &event->attrs, "runprobe.balance.step",
                     balance_step_names[action->step]);
    attrs_set_string(arena, &event->attrs, "runprobe.balance.other_class", action->other_class);
    if (action->quota_cores > 0)
        attrs_set_double(arena, &event->attrs, "runprobe.balance.quota_cores", action->quota_cores);
    if (action->limit_bytes)
        attrs_set_int(arena, &event->attrs, "runprobe.balance.limit_bytes",
                      (int64_t)action->limit_bytes);
    if (action->wait_ns)
        attrs_set_double(arena, &event->attrs, "runprobe.balance.wait_s",
                         seconds_of(action->wait_ns));
}

static void put_restraint(const struct action_log *log, const struct action_subject *subject,
                          struct arena *arena, struct attrs *attrs)
{
    char ongoing[32] = "";

    for (int i = 0; i < RATIONS; i++) {
        if (log->rationed_ns[i])
            attrs_set_double(arena, attrs, ration_key(i), seconds_of(log->rationed_ns[i]));
        if (log->rations >> i & 1)
            SAY_MORE(ongoing, "%s%s", ongoing[0] ? "," : "", resource_name(i));
    }
    attrs_set_string(arena, attrs, "runprobe.balance.ongoing_limits", ongoing[0] ? ongoing : NULL);
    attrs_set_double(arena, attrs, "runprobe.balance.restrained_s", seconds_of(log->restrained_ns));
    attrs_set_double(arena, attrs, "runprobe.balance.quota_s", seconds_of(log->quota_ns));
    attrs_set_string(arena, attrs, "runprobe.balance.ongoing",
                     log->by_quota     ? "quota"
                     : log->restrained ? "weight"
                                       : NULL);
    attrs_set_double(arena, attrs, "runprobe.balance.floor_cores", subject->floor_cores);
    attrs_set_double(arena, attrs, "runprobe.balance.own_limit_cores", subject->own_limit_cores);
}

void action_log_to_span(struct action_log *log, const struct action_subject *subject,
                        uint64_t now_ns, uint64_t wall_offset_ns, struct arena *arena,
                        struct span *span)
{
    const struct pod_identity *pod = subject->pod;

    count_time(log, now_ns);
    span->name = subject->yielding ? "yielded" : "protected";
    span->start_ns = log->start_ns + wall_offset_ns;
    span->end_ns = log->end_ns + wall_offset_ns;
    span->dropped_events = log->dropped_events;
    span_set_pod(arena, span, pod);
    attrs_set_string(arena, &span->attrs, "ml.run.id", pod->run.id);
    attrs_set_int(arena, &span->attrs, "runprobe.schema", SPAN_SCHEMA);
    attrs_set_string(arena, &span->attrs, "runprobe.span.kind", "balance");
    attrs_set_string(arena, &span->attrs, "runprobe.balance.class", subject->class);
    if (subject->yielding)
        put_restraint(log, subject, arena, &span->attrs);
    for (size_t i = 0; i < log->event_count; i++)
        add_event(&log->events[i], subject, wall_offset_ns, arena, span);

    uint64_t open_ns = stands(log) ? now_ns : 0;
    *log = (struct action_log){.start_ns = open_ns,
                               .end_ns = open_ns,
                               .restrained = log->restrained,
                               .by_quota = log->by_quota,
                               .rations = log->rations,
                               .spans = log->spans + 1,
                               .last_span_ns = now_ns};
    if (stands(log))
        attrs_set_double(arena, &span->attrs, "runprobe.balance.next_span_s",
                         fmax(least_gap_s(log, &pod->run), seconds_of(subject->window_ns)));
}
