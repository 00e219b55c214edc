#include "exporter/model/account.h"

#include <string.h>
#include <sys/param.h>
#include <utlist.h>

#include "exporter/base/text.h"

struct part *account_part(struct part **parts, const char *container, uint64_t cgroup)
{
    struct part *part;
    size_t count = 0;

    LL_FOREACH (*parts, part) {
        if (strcmp(part->container, container) == 0 || ++count == ACCOUNT_MAX_PARTS)
            return part;
    }
    part = calloc(1, sizeof(*part));
    if (!part)
        return NULL;
    TEXT_COPY(part->container, container);
    part->cgroup = cgroup;
    LL_APPEND(*parts, part);
    return part;
}

static void remove_part(struct part **parts, struct part *part)
{
    LL_DELETE(*parts, part);
    measures_done(&part->inbox);
    measures_done(&part->window);
    free(part);
}

/* NULL for the pause container, which has no status, and for one whose status is still to come. */
static const struct container_identity *find_container(const struct pod_identity *pod,
                                                       const struct part *part)
{
    for (size_t i = 0; i < pod->container_count; i++)
        if (strcmp(pod->containers[i].id, part->container) == 0)
            return &pod->containers[i];
    return NULL;
}

static void move_measures(struct measures *from, const struct container_identity *container,
                          struct measures *to)
{
    static const char *const roles[] = {"main", "sidecar", "init"};
    struct event_list events = from->events;

    from->events = (struct event_list){.left_out = events.left_out};
    measures_merge(to, from);
    for (size_t i = 0; i < events.count; i++) {
        struct event named;
        memcpy(&named, events.items[i], offsetof(struct event, text) + events.items[i]->text_size);
        if (container)
            event_set_string(&named, "k8s.container.name", container->name);
        measures_add_event(to, &named);
    }
    if (container)
        measures_add_row(to, BREAKDOWN_CONTAINERS, container->name, roles[container->role],
                         &from->totals[TOTAL_CPU_TIME]);
    event_list_done(&events);
    measures_done(from);
}

/* At least as long as the worst thread's wait; at most all threads' waits end to end. */
static void widen_stalls(struct window *window, const struct measures *measures)
{
    uint64_t length = window->end_ns - window->start_ns;

    for (int i = 0; i < STALL_COUNT; i++) {
        uint64_t most = MIN(window->stall_max_ns[i] + measures->totals[TOTAL_OFFCPU + i], length);
        window->stall_max_ns[i] = most;
        window->stall_min_ns[i] =
            MIN(MAX(window->stall_min_ns[i], measures->worst_thread_ns[i]), most);
    }
}

void account_close(struct part **parts, struct window *window)
{
    struct part *part, *next;
    uint64_t most_cpu_ns = 0;

    LL_FOREACH_SAFE (*parts, part, next) {
        const struct container_identity *container = find_container(window->pod, part);
        uint64_t cpu_ns = part->window.totals[TOTAL_CPU_TIME];

        if (!container || container->role == CONTAINER_MAIN) {
            widen_stalls(window, &part->window);
            /* The limits of the busiest container, or of a named one if all are idle. */
            if (part->limits.known &&
                (!window->limits.known || cpu_ns + !!container > most_cpu_ns)) {
                window->limits = part->limits;
                most_cpu_ns = cpu_ns;
            }
        }
        if (measures_empty(&part->window))
            remove_part(parts, part);
        else
            move_measures(&part->window, container, &window->measures);
    }
}

void account_free(struct part **parts)
{
    while (*parts)
        remove_part(parts, *parts);
}
