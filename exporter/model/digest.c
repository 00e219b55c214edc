#include "exporter/model/digest.h"

#include <string.h>
#include <sys/param.h>

#include "exporter/base/text.h"
#include "exporter/model/digest_fit.h"
#include "exporter/model/histogram.h"
#include "exporter/model/slice.h"

enum { MAX_ATTRS = 256, MAX_HISTOGRAM_LABELS = 16, MAX_ROWS = 7, COPIES_BEFORE_COMPACTING = 16 };

bool span_is_digest(const struct span *span)
{
    return strcmp(attrs_string(&span->attrs, "runprobe.span.kind"), "digest") == 0;
}

const char *span_pod_key(const struct span *span)
{
    const char *uid = attrs_string(&span->resource, "k8s.pod.uid");

    return uid[0] ? uid : attrs_string(&span->attrs, "runprobe.span.recording");
}

static bool is_in_group(const char *name, const char *group)
{
    size_t size = strlen(group);

    return strncmp(name, group, size) == 0 && name[size] == '.';
}

static bool adds_up(const struct attr *attr)
{
    static const char *const groups[] = {"lost", "stall", "cost", "loop"};

    if ((attr->type != ATTR_INT && attr->type != ATTR_DOUBLE) ||
        !is_in_group(attr->key, "runprobe"))
        return false;
    const char *name = attr->key + strlen("runprobe.");
    for (size_t i = 0; i < ARRAY_SIZE(groups); i++)
        if (is_in_group(name, groups[i]))
            return true;
    for (int total = 0; total < TOTAL_COUNT; total++)
        if (name[0] == total_infos[total].group[0] && is_in_group(name, total_infos[total].group))
            return true;
    return false;
}

static uint64_t amount_of(const struct attr *attr)
{
    if (attr->type == ATTR_INT)
        return (uint64_t)MAX(attr->integer, 0) * (key_is_time(attr->key) ? NS_PER_S : 1);
    return key_is_time(attr->key) ? ns_of(attr->real)
                                  : (ns_of(attr->real) + NS_PER_S / 2) / NS_PER_S;
}

/* The latest value wins. Only a new key or a changed text takes memory. */
static void keep(struct digest *digest, struct attrs *attrs, const struct attr *attr)
{
    struct attr *old = (struct attr *)attrs_find(attrs, attr->key);

    if (old && attr->type != ATTR_STRING) {
        const char *key = old->key;
        *old = *attr;
        old->key = key;
    } else if (old ? old->type != ATTR_STRING || strcmp(old->string, attr->string) != 0
                   : attrs->count < MAX_ATTRS) {
        attrs_set(&digest->arena, attrs, attr);
        digest->copies += old != NULL;
    }
}

/* `from` is [first bucket, its count, the next one's, ...]. */
static void add_buckets(json_t *counts, const json_t *from)
{
    json_int_t first = json_integer_value(json_array_get(from, 0));

    while (json_array_size(counts) < HISTOGRAM_BUCKETS)
        if (json_array_append_new(counts, json_integer(0)) < 0)
            return;
    for (size_t i = 1; first >= 0 && i < json_array_size(from); i++) {
        json_t *count = json_array_get(counts, (size_t)first + i - 1);
        uint64_t added = json_integer_value(json_array_get(from, i));

        json_integer_set(count, (json_int_t)(json_integer_value(count) + added));
    }
}

static json_t *member_of(json_t *object, const char *key, json_t *(*make)(void))
{
    if (!json_object_get(object, key) && json_object_size(object) < MAX_HISTOGRAM_LABELS)
        json_object_set_new(object, key, make());
    return json_object_get(object, key);
}

static void add_histograms(struct digest *digest, const struct attr *attr)
{
    json_auto_t *from = json_loads(attr->string, 0, NULL);
    const char *label;
    json_t *buckets;

    digest->histograms = digest->histograms ?: json_object();
    json_t *labels = member_of(digest->histograms, attr->key, json_object);
    json_object_foreach (from, label, buckets)
        add_buckets(member_of(labels, label, json_array), buckets);
}

static void add_attr(struct digest *digest, const struct attr *attr)
{
    int kind = attr->type == ATTR_STRING ? breakdown_of_key(attr->key) : -1;

    if (adds_up(attr)) {
        uint64_t sum = (uint64_t)attrs_int(&digest->attrs, attr->key, 0) + amount_of(attr);
        keep(digest, &digest->attrs, &(struct attr){attr->key, ATTR_INT, .integer = (int64_t)sum});
    } else if (kind >= 0) {
        json_auto_t *rows = json_loads(attr->string, 0, NULL);
        breakdown_add_json(digest->breakdowns, kind, rows);
    } else if (attr->type == ATTR_STRING && text_starts_with(attr->key, HISTOGRAM_PREFIX)) {
        add_histograms(digest, attr);
    } else if (!text_starts_with(attr->key, "runprobe.symptom")) {
        keep(digest, &digest->attrs, attr);
    }
}

static struct span_event copy_event(struct arena *arena, const struct span_event *event)
{
    struct span_event copy = {arena_text(arena, event->name), .time_ns = event->time_ns};

    attrs_set_all(arena, &copy.attrs, &event->attrs);
    return copy;
}

static bool is_from(const struct span *window, const struct span_event *event)
{
    for (size_t i = 0; i < window->event_count; i++)
        if (window->events[i].name == event->name)
            return true;
    return false;
}

static void add_events(struct digest *digest, const struct span *window, size_t max_events)
{
    size_t count = digest->event_count + window->event_count;
    struct span_event *events =
        window->event_count ? reallocarray(digest->events, count, sizeof(*events)) : NULL;

    digest->dropped_events += window->dropped_events + count;
    if (events) {
        memcpy(events + digest->event_count, window->events, window->event_count * sizeof(*events));
        digest->events = events;
        digest->event_count = span_events_keep_worst(events, count, max_events);
    }
    digest->dropped_events -= digest->event_count;
    for (size_t i = 0; events && i < digest->event_count; i++) {
        if (is_from(window, &events[i])) {
            events[i] = copy_event(&digest->arena, &events[i]);
            digest->copies++;
        }
    }
}

static uint64_t trouble_of(const struct span *window)
{
    uint64_t sum = ns_of(attrs_number(&window->attrs, "runprobe.dns.wait_s", 0)) +
                   ns_of(attrs_number(&window->attrs, "runprobe.tcp.timeout_s", 0));
    char key[ATTR_KEY_SIZE];

    for (int reason = 0; reason < STALL_COUNT; reason++)
        sum += ns_of(attrs_number(&window->attrs, stall_attr_key(reason, "min", key), 0));
    return sum;
}

static void link_if_worst(struct digest *digest, const struct span *window)
{
    struct digest_link link = {slice_at(window->start_ns), window->span_id, trouble_of(window)};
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

static void compact(struct digest *digest)
{
    AUTO_ARENA old = digest->arena;
    struct attrs resource = digest->resource, attrs = digest->attrs;

    digest->arena = (struct arena){.failed = old.failed};
    digest->resource = digest->attrs = (struct attrs){0};
    attrs_set_all(&digest->arena, &digest->resource, &resource);
    attrs_set_all(&digest->arena, &digest->attrs, &attrs);
    for (size_t i = 0; i < digest->event_count; i++)
        digest->events[i] = copy_event(&digest->arena, &digest->events[i]);
    digest->copies = 0;
}

void digest_add(struct digest *digest, const struct span *window, size_t max_events)
{
    uint64_t id;

    memcpy(&id, window->span_id.bytes, sizeof(id));
    digest->id = (digest->id ^ id) * UINT64_C(0x9e3779b97f4a7c15) + 1;
    digest->start_ns =
        digest->windows++ ? MIN(digest->start_ns, window->start_ns) : window->start_ns;
    digest->end_ns = MAX(digest->end_ns, window->end_ns);
    digest->observed_ns += window->end_ns - window->start_ns;
    for (size_t i = 0; i < window->resource.count; i++)
        keep(digest, &digest->resource, &window->resource.items[i]);
    for (size_t i = 0; i < window->attrs.count; i++)
        add_attr(digest, &window->attrs.items[i]);
    add_events(digest, window, max_events);
    link_if_worst(digest, window);
    keep_application_link(digest, window);
    if (digest->copies >= COPIES_BEFORE_COMPACTING)
        compact(digest);
}

static void put_attrs(const struct digest *digest, struct arena *arena, struct attrs *attrs)
{
    for (size_t i = 0; i < digest->attrs.count; i++) {
        const struct attr *attr = &digest->attrs.items[i];

        if (adds_up(attr) && key_is_time(attr->key))
            attrs_set_double(arena, attrs, attr->key, seconds_of(attr->integer));
        else
            attrs_set(arena, attrs, attr);
        /* Early, where no limit on the count of attributes reaches them. */
        if (strcmp(attr->key, "runprobe.span.kind") == 0) {
            attrs_set_string(arena, attrs, attr->key, "digest");
            attrs_set_double(arena, attrs, "runprobe.span.observed_s",
                             seconds_of(digest->observed_ns));
            attrs_set_int(arena, attrs, "runprobe.span.windows", (int64_t)digest->windows);
        }
    }
}

static json_t *without_empty_ends(const json_t *counts)
{
    size_t first = 0, end = json_array_size(counts);

    while (end > 0 && !json_integer_value(json_array_get(counts, end - 1)))
        end--;
    while (first < end && !json_integer_value(json_array_get(counts, first)))
        first++;
    json_t *buckets = json_pack("[i]", (int)first);
    for (size_t i = first; i < end; i++)
        json_array_append(buckets, json_array_get(counts, i));
    return buckets;
}

static void put_histograms(const struct digest *digest, struct arena *arena, struct attrs *attrs)
{
    const char *key, *label;
    json_t *labels, *counts;

    json_object_foreach (digest->histograms, key, labels) {
        json_auto_t *json = json_object();
        json_object_foreach (labels, label, counts)
            json_object_set_new(json, label, without_empty_ends(counts));
        AUTO(free) char *text = json_dumps(json, JSON_COMPACT);
        if (text && strlen(text) <= ATTR_MAX_JSON_SIZE)
            attrs_set_string(arena, attrs, key, text);
    }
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
    struct span span = {
        .trace_id = *run,
        .name = "digest",
        .start_ns = digest->start_ns,
        .end_ns = digest->end_ns,
        .dropped_events = MIN(digest->dropped_events, UINT32_MAX),
    };
    uint64_t id = digest->id ?: 1;
    char key[ATTR_KEY_SIZE];
    struct span_event *event;

    arena->failed |= digest->arena.failed;
    memcpy(span.span_id.bytes, &id, sizeof(id));
    attrs_set_all(arena, &span.resource, &digest->resource);
    put_attrs(digest, arena, &span.attrs);
    for (int kind = 0; kind < BREAKDOWN_KINDS; kind++) {
        snprintf(key, sizeof(key), "runprobe.%s", breakdown_infos[kind].name);
        attrs_set_string(arena, &span.attrs, key,
                         breakdown_text(arena, digest->breakdowns, kind, MAX_ROWS));
    }
    put_histograms(digest, arena, &span.attrs);
    for (size_t i = 0; i < digest->event_count; i++)
        if ((event = ARENA_APPEND(arena, span.events, span.event_count)))
            *event = copy_event(arena, &digest->events[i]);
    put_links(digest, arena, &span);
    *ret_span = span;
}

void digest_done(struct digest *digest)
{
    free(digest->events);
    breakdowns_done(digest->breakdowns);
    json_decref(digest->histograms);
    arena_done(&digest->arena);
    *digest = (struct digest){0};
}
