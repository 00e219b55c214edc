#include "exporter/record/placement.h"

#include <sys/param.h>

#include "exporter/base/text.h"
#include "exporter/model/span_name.h"

/* As JobSet's "workers-3": each of any number of groups counts its pods from 0. */
static bool is_a_later_group(const char *role)
{
    const char *dash = strrchr(role, '-');
    char *end;

    return dash && strtol(dash + 1, &end, 10) > 0 && !*end;
}

bool placement_shares(const struct span *window)
{
    const struct attrs *attrs = &window->attrs;
    const char *role = attrs_string(attrs, "ml.replica.role");
    const char *platform = attrs_string(attrs, "ml.run.platform");
    int64_t count = attrs_int(attrs, "ml.replica.count", 0);
    int64_t index = attrs_int(attrs, "ml.replica.index", -1);

    if (is_a_later_group(role))
        return false;
    if (count > 0)
        return count <= MOST_SHARING_PODS && index < MOST_SHARING_PODS;
    /* Each role counts from 0. */
    if (index >= 0)
        return index < MOST_SHARING_PODS / 2;
    /* These give a role or an index to whatever has several pods. */
    return !role[0] && (strcmp(platform, "exec") == 0 || strcmp(platform, "polyaxon") == 0);
}

/* A run that is known to be wide gets no more for having traces of its own: it is read whole. */
int64_t placement_parts(const struct span *span, bool shares)
{
    int64_t count = attrs_int(&span->attrs, "ml.replica.count", 0);

    if (count > 0)
        return shares ? count : MIN(count, MOST_SHARING_PODS);
    return shares && attrs_find(&span->attrs, "ml.replica.index") ? MOST_SHARING_PODS : 1;
}

static void copy_attr(struct arena *arena, struct attrs *to, const struct attrs *from,
                      const char *key)
{
    const struct attr *attr = attrs_find(from, key);

    if (attr)
        attrs_set(arena, to, attr);
}

/* Thousands must fit in one trace, so only a pod's first says more than who it is. */
void placement_entry(const struct span *span, const struct trace_id *run, uint64_t origin_ns,
                     struct arena *arena, struct span *ret_entry)
{
    static const char *const of_resource[] = {"service.name", "k8s.cluster.name",
                                              "k8s.namespace.name", "k8s.pod.uid"};
    struct span entry = {
        .trace_id = *run, .name = ENTRY_SPAN_NAME, origin_ns, .end_ns = span->end_ns};
    struct span_link *link = ARENA_APPEND(arena, entry.links, entry.link_count);
    bool is_first = span->start_ns == origin_ns;

    for (size_t i = 0; i < sizeof(entry.span_id.bytes); i++)
        entry.span_id.bytes[i] = ~span->span_id.bytes[i];
    for (size_t i = 0; i < ARRAY_SIZE(of_resource); i++)
        copy_attr(arena, &entry.resource, &span->resource, of_resource[i]);
    if (is_first)
        copy_attr(arena, &entry.resource, &span->resource,
                  attrs_find(&span->resource, "k8s.pod.name") ? "k8s.pod.name" : "host.name");

    copy_attr(arena, &entry.attrs, &span->attrs, "ml.run.id");
    for (const struct attr *attr = span->attrs.items;
         is_first && attr < span->attrs.items + span->attrs.count; attr++)
        if (text_starts_with(attr->key, "ml.") && strcmp(attr->key, "ml.run.url") != 0)
            attrs_set(arena, &entry.attrs, attr);
    copy_attr(arena, &entry.attrs, &span->attrs, "runprobe.schema");
    attrs_set_string(arena, &entry.attrs, "runprobe.span.kind", "pod");
    if (!attrs_find(&span->resource, "k8s.pod.uid"))
        copy_attr(arena, &entry.attrs, &span->attrs, "runprobe.span.recording");
    if (attrs_bool(&span->attrs, "runprobe.span.last"))
        attrs_set_bool(arena, &entry.attrs, "runprobe.span.last", true);
    if (link)
        *link = (struct span_link){span->trace_id, .span_id = span->span_id};
    *ret_entry = entry;
}
