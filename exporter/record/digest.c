#include "exporter/record/digest.h"

#include <sys/param.h>

#include "exporter/model/slice.h"
#include "exporter/record/fit.h"
#include "exporter/rules/cost_ranges.h"
#include "exporter/rules/symptoms.h"

static struct span_event copy_event(struct arena *arena, const struct span_event *event)
{
    struct span_event copy = {arena_text(arena, event->name), .time_ns = event->time_ns};

    attrs_set_all(arena, &copy.attrs, &event->attrs);
    return copy;
}

/* Those that stay move to a new arena, so that the others take no room. */
static void add_events(struct digest *digest, const struct span *window, size_t max_events)
{
    AUTO_ARENA old = TAKE_OR(digest->arena, (struct arena){0});
    size_t had = digest->event_count, count = had + window->event_count;
    struct span_event *events = arena_alloc(&digest->arena, count * sizeof(*events));

    for (size_t i = 0; events && i < count; i++)
        events[i] = i < had ? digest->events[i] : window->events[i - had];
    digest->events = events;
    digest->event_count = events ? span_events_keep_worst(events, count, max_events) : 0;
    digest->dropped_events += window->dropped_events + count - digest->event_count;
    for (size_t i = 0; i < digest->event_count; i++)
        events[i] = copy_event(&digest->arena, &events[i]);
}

static uint64_t trouble_in(const struct sum *sum)
{
    uint64_t ns = sum->totals[TOTAL_DNS_WAIT] + sum->totals[TOTAL_TCP_TIMEOUT_TIME];

    for (int reason = 0; reason < STALL_COUNT; reason++)
        ns += sum->totals[TOTAL_STALL_MIN(reason)];
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        ns += sum_cost(sum, cause)[ESTIMATE_LIKELY];
    return ns;
}

static void link_if_worst(struct digest *digest, const struct span *window, uint64_t trouble_ns)
{
    struct digest_link link = {slice_at(window->start_ns), window->span_id, trouble_ns};
    size_t at = 0;

    while (at < digest->link_count && digest->links[at].slice != link.slice)
        at++;
    if (at == digest->link_count && at < DIGEST_LINKS)
        digest->link_count++;
    else if (digest->links[at = MIN(at, DIGEST_LINKS - 1)].trouble_ns >= link.trouble_ns)
        return;
    for (; at > 0 && digest->links[at - 1].trouble_ns < link.trouble_ns; at--)
        digest->links[at] = digest->links[at - 1];
    digest->links[at] = link;
}

/* Links between a run's own traces say what they lead to; the application's has no attributes. */
static void keep_application_link(struct digest *digest, const struct span *window)
{
    for (size_t i = 0; i < window->link_count; i++) {
        if (window->links[i].attrs.count == 0) {
            digest->application.trace_id = window->links[i].trace_id;
            digest->application.span_id = window->links[i].span_id;
            digest->has_application = true;
        }
    }
}

void digest_add(struct digest *digest, const struct span *window, size_t max_events)
{
    uint64_t id, trouble_before_ns = trouble_in(&digest->sum);

    memcpy(&id, window->span_id.bytes, sizeof(id));
    digest->id = (digest->id ^ id) * UINT64_C(0x9e3779b97f4a7c15) + 1;
    struct timed_costs added = sum_add_timed(&digest->sum, window);
    course_add(&digest->course, &added);
    add_events(digest, window, max_events);
    link_if_worst(digest, window, trouble_in(&digest->sum) - trouble_before_ns);
    keep_application_link(digest, window);
}

static void put_links(const struct digest *digest, struct arena *arena, struct span *span)
{
    struct span_link *link;

    if (digest->has_application && (link = ARENA_APPEND(arena, span->links, span->link_count)))
        *link = digest->application;
    for (size_t i = 0; i < digest->link_count; i++) {
        if (!(link = ARENA_APPEND(arena, span->links, span->link_count)))
            return;
        slice_trace_id(&span->trace_id, digest->links[i].slice, &link->trace_id);
        link->span_id = digest->links[i].span_id;
        attrs_set_int(arena, &link->attrs, "runprobe.slice", digest->links[i].slice);
    }
}

void digest_to_span(struct digest *digest, const struct trace_id *run, struct arena *arena,
                    struct span *ret_span)
{
    struct span span = {.trace_id = *run,
                        .dropped_events = MIN(digest->dropped_events, UINT32_MAX)};
    struct sum *sum = &digest->sum;
    uint64_t id = digest->id ?: 1;
    struct span_event *event;

    arena->failed |= digest->arena.failed;
    memcpy(span.span_id.bytes, &id, sizeof(id));
    attrs_set_string(&sum->arena, &sum->facts, "runprobe.span.kind", "digest");
    attrs_set_double(&sum->arena, &sum->facts, "runprobe.span.observed_s",
                     seconds_of(sum->observed_ns));
    attrs_set_int(&sum->arena, &sum->facts, "runprobe.span.windows", (int64_t)sum->windows);
    cost_ranges_set(sum);
    sum_to_span(sum, arena, &span);
    attrs_set_string(
        arena, &span.attrs, "runprobe.course",
        course_text(arena, &digest->course, python_loops_choose(&sum->loops, sum->observed_ns)));
    for (size_t i = 0; i < digest->event_count; i++)
        if ((event = ARENA_APPEND(arena, span.events, span.event_count)))
            *event = copy_event(arena, &digest->events[i]);
    put_links(digest, arena, &span);
    symptoms_label(sum, arena, &span);
    span_fit_attrs(arena, &span);
    *ret_span = span;
}

void digest_done(struct digest *digest)
{
    sum_done(&digest->sum);
    arena_done(&digest->arena);
    *digest = (struct digest){0};
}
