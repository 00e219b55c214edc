/* Jaeger as a source: finding its runs. */
#include <string.h>
#include <sys/param.h>

#include "exporter/remote/jaeger_reach.h"

enum { MAX_FIRST_DEPTH = 256 };

struct listing {
    const struct remote_source *remote;
    struct run_search *search;
    bool saw_a_span;
};

static int note_span(void *context, const struct span *span)
{
    struct listing *listing = context;
    const struct run_labels run =
        run_labels_of(&span->attrs, attrs_string(&span->resource, "k8s.namespace.name"),
                      attrs_string(&span->resource, "k8s.cluster.name"));

    listing->saw_a_span = true;
    if (!attrs_find(&span->attrs, "runprobe.schema") ||
        !run_filter_admits(listing->search->filter, &run))
        return 0;
    return jaeger_note_clues(listing->remote, span)
               ?: run_search_add(listing->search, attrs_string(&span->attrs, "ml.run.id"),
                                 span->start_ns);
}

static bool has_enough(void *context)
{
    const struct run_search *search = ((struct listing *)context)->search;

    return search->count_in_pass >= search->wanted;
}

static int search_once(struct listing *listing, const char *service, const char *operation,
                       struct jaeger_attribute mark, struct error *error)
{
    struct run_search *search = listing->search;
    uint64_t now_s = clock_wall_ns() / NS_PER_S;
    const struct jaeger_query query = {
        service,
        operation,
        .from_s = now_s - SEARCH_LOOK_BACK_S,
        .to_s = run_search_end_s(search, JAEGER_CLOCK_SKEW_S),
        .attributes = {mark, {"ml.run.name", search->filter->name}},
        .depth = MIN(2 * MIN(search->wanted, MAX_FIRST_DEPTH) + 1, MAX_FIRST_DEPTH),
        .visitor = note_span,
        .context = listing,
        .has_enough = has_enough,
    };

    if (query.to_s <= query.from_s)
        return 0;
    run_search_next_pass(search);
    int result = jaeger_find_traces(listing->remote, query, error);
    search->stopped_short |= result == -EMSGSIZE;
    return result == -EMSGSIZE ? 0 : result;
}

/*
 * A reply holds whole traces, so slices are left out where Jaeger can filter. A run whose first
 * span has expired still has a digest or a last span.
 */
static int search_operation(struct listing *listing, const char *service, const char *operation,
                            struct error *error)
{
    static const struct jaeger_attribute marks[] = {{"runprobe.span.sequence", "0"},
                                                    {"runprobe.span.kind", "digest"},
                                                    {"runprobe.span.last", "true"}};
    const struct jaeger *jaeger = listing->remote->state;
    int result = 0;

    for (size_t i = 0; result == 0 && i < (jaeger->ignores_attributes ? 1 : ARRAY_SIZE(marks)); i++)
        result = search_once(listing, service, operation, marks[i], error);
    return result;
}

/* By span name, if a wide run's traces or an application's would crowd out the others. */
static int search_service(struct listing *listing, struct jaeger_service service,
                          struct error *error)
{
    const struct jaeger *jaeger = listing->remote->state;
    bool is_crowded = jaeger->ignores_attributes && service.is_shared && service.operation_count;
    int result = is_crowded ? 0 : search_operation(listing, service.name, NULL, error);

    is_crowded |= listing->search->stopped_short;
    for (size_t i = 0; result == 0 && is_crowded && i < service.operation_count; i++)
        result = search_operation(listing, service.name, service.operations[i], error);
    return result;
}

static int search_runs(struct remote_source *remote, struct run_search *search, struct error *error)
{
    struct listing listing = {remote, .search = search};
    const struct jaeger *jaeger = remote->state;
    int result = jaeger_list_services(remote, error);

    for (size_t i = 0; result == 0 && i < jaeger->service_count; i++)
        result = jaeger_try_filter(remote, &jaeger->services[i], error)
                     ?: search_service(&listing, jaeger->services[i], error);
    /* Not even one trace fitted in a reply. */
    return result == 0 && search->stopped_short && !listing.saw_a_span ? -EMSGSIZE : result;
}

static void state_done(void *state)
{
    struct jaeger *jaeger = state;

    jaeger_forget_clues(jaeger);
    arena_done(&jaeger->arena);
}

const struct remote_backend jaeger_backend = {
    .api = "Jaeger's v3 API",
    .state_size = sizeof(struct jaeger),
    .read_trace = jaeger_read_whole_trace,
    .search = search_runs,
    .state_done = state_done,
};
