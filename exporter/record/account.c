#include "exporter/record/account.h"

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
        struct probe_event named;
        memcpy(&named, events.items[i],
               offsetof(struct probe_event, text) + events.items[i]->text_size);
        if (container)
            probe_event_set_string(&named, "k8s.container.name", container->name);
        measures_add_event(to, &named);
    }
    if (container)
        measures_add_row(to, BREAKDOWN_CONTAINERS, container->name, roles[container->role],
                         &from->totals[TOTAL_CPU_TIME]);
    event_list_done(&events);
    measures_done(from);
}

static void add_stalls(struct stalls *stalls, const struct measures *measures)
{
    for (int i = 0; i < STALL_COUNT; i++) {
        stalls->worst_ns[i] = MAX(stalls->worst_ns[i], measures->worst_thread_ns[i]);
        stalls->all_ns[i] += measures->totals[TOTAL_OFFCPU + i];
    }
}

/* A quota that was raised during a window is still the one that throttled it. */
static struct resource_limits limits_in_force(struct part *part)
{
    struct resource_limits limits = part->limits;
    double earlier = TAKE_OR(part->cpu_cores_at_start, limits.cpu_cores);

    if (part->window.totals[TOTAL_THROTTLED] && earlier > 0 &&
        (limits.cpu_cores <= 0 || limits.cpu_cores > earlier))
        limits.cpu_cores = earlier;
    return limits;
}

void account_close(struct part **parts, struct window *window)
{
    struct part *part, *next;
    uint64_t most_cpu_ns = 0;

    LL_FOREACH_SAFE (*parts, part, next) {
        const struct container_identity *container = find_container(window->pod, part);
        uint64_t cpu_ns = part->window.totals[TOTAL_CPU_TIME];
        const struct resource_limits limits = limits_in_force(part);

        if (!container || container->role == CONTAINER_MAIN) {
            add_stalls(&window->stalls, &part->window);
            /* The limits of the busiest container, or of a named one if all are idle. */
            if (part->limits.known &&
                (!window->limits.known || cpu_ns + !!container > most_cpu_ns)) {
                window->limits = limits;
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
