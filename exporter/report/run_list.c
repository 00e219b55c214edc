#include "exporter/report/run_list.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "exporter/base/json_text.h"
#include "exporter/base/log.h"
#include "exporter/base/text.h"
#include "exporter/report/json.h"
#include "exporter/report/row_memory.h"

enum { SPARE_HITS = 4, WIDENING = 4 };

/* Where a row stands among all runs. An id has a row for each namespace and cluster it is in. */
struct place {
    uint64_t start_ns;
    struct trace_id run;
    size_t nth;
};

struct placed_row {
    struct place place;
    json_t *json;
};

struct listing {
    struct span_source *source;
    const struct list_query *query;
    struct place before;
    struct placed_row *rows; /* in order */
    size_t count;
    json_t *read; /* the rows of each run that was read, by its trace id */
    struct arena arena;
};

static void listing_done(struct listing *listing)
{
    json_decref(listing->read);
    arena_done(&listing->arena);
}

struct hex_id {
    char text[2 * sizeof(struct trace_id) + 1];
};

static struct hex_id hex_of(const struct trace_id *run)
{
    struct hex_id hex;

    hex_encode(hex.text, run->bytes, sizeof(run->bytes));
    return hex;
}

static int compare_places(const struct place *a, const struct place *b)
{
    return COMPARE(b->start_ns, a->start_ns)
               ?: memcmp(&a->run, &b->run, sizeof(a->run)) ?: COMPARE(a->nth, b->nth);
}

static int later_hit_first(const void *a, const void *b)
{
    const struct run_hit *left = a, *right = b;

    return COMPARE(right->start_ns, left->start_ns)
               ?: memcmp(&left->run, &right->run, sizeof(left->run));
}

static json_t *place_json(const struct place *place)
{
    return json_sprintf("%" PRIu64 "-%s-%zu", place->start_ns, hex_of(&place->run).text,
                        place->nth);
}

static bool parse_place(const char *text, struct place *place)
{
    char start[20], nth[4];
    struct hex_id hex;
    int length = 0;

    if (sscanf(text, "%19[0-9]-%32[0-9a-f]-%3[0-9]%n", start, hex.text, nth, &length) != 3)
        return false;
    *place = (struct place){strtoull(start, NULL, 10), .nth = strtoul(nth, NULL, 10)};
    return !text[length] && hex_decode(place->run.bytes, sizeof(place->run.bytes), hex.text);
}

static void add_row(struct listing *listing, struct place place, json_t *json)
{
    const struct run_labels labels = {
        json_text_at(json, "id"), json_text_at(json, "name"), json_text_at(json, "project"),
        json_text_at(json, "namespace"), json_text_at(json, "cluster")};

    if (!run_filter_admits(&listing->query->filter, &labels) ||
        compare_places(&place, &listing->before) <= 0 ||
        !ARENA_APPEND(&listing->arena, listing->rows, listing->count))
        return;
    struct placed_row *row = &listing->rows[listing->count - 1];
    for (; row > listing->rows && compare_places(&place, &row[-1].place) < 0; row--)
        row[0] = row[-1];
    *row = (struct placed_row){place, json};
}

static int get_rows(struct span_source *source, const struct list_query *query,
                    const struct trace_id *run, struct run_rows *rows, struct error *error)
{
    bool has_memory = query->memory && source->stamp_run;
    char key[sizeof(struct hex_id) + 24];

    if (has_memory) {
        snprintf(key, sizeof(key), "%s-%" PRIu64, hex_of(run).text, source->stamp_run(source, run));
        if (row_memory_recall(query->memory, key, rows))
            return 0;
    }
    int result = run_rows(source, run, &query->filter, query->is_for_display, rows, error);
    if (result == 0 && has_memory)
        row_memory_keep(query->memory, key, rows);
    return result;
}

static int read_hit(struct listing *listing, const struct run_hit *hit, struct error *error)
{
    const struct list_query *query = listing->query;
    struct run_rows found = {.json = json_array()};

    if (json_object_set_new(listing->read, hex_of(&hit->run).text, found.json) < 0)
        return error_no_memory(error);
    int result = get_rows(listing->source, query, &hit->run, &found, error);
    /* A list can do without it, but no other run may be read in its place. */
    if (result == -ERANGE && query->is_for_display) {
        log_warn("a run is not listed: %s", error->text);
        return 0;
    }
    for (size_t i = 0; i < json_array_size(found.json); i++)
        add_row(listing,
                (struct place){hit->is_fixed ? hit->start_ns : found.start_ns[i], hit->run, i},
                json_array_get(found.json, i));
    return result;
}

/* One row more than the page holds shows that there is a next page. */
static bool is_full_before(const struct listing *listing, const struct place *place)
{
    size_t limit = listing->query->limit;

    return listing->count > limit && compare_places(&listing->rows[limit].place, place) < 0;
}

static int read_hits(struct listing *listing, struct run_hits *hits, struct error *error)
{
    int result = 0;

    if (hits->count > 1)
        qsort(hits->items, hits->count, sizeof(*hits->items), later_hit_first);
    for (size_t i = 0; result == 0 && i < hits->count; i++) {
        const struct run_hit *hit = &hits->items[i];
        const struct place first = {hit->start_ns, .run = hit->run},
                           last = {hit->start_ns, hit->run, SIZE_MAX};

        if (hit->start_ns < hits->horizon_ns || is_full_before(listing, &first))
            break;
        if ((!hit->is_fixed || compare_places(&last, &listing->before) > 0) &&
            !json_object_get(listing->read, hex_of(&hit->run).text))
            result = read_hit(listing, hit, error);
    }
    return result;
}

/* A backend finds first what it heard of last, and that may have started long ago. */
static int fill(struct listing *listing, struct run_hits *hits, struct error *error)
{
    struct run_filter filter = listing->query->filter;
    size_t limit = listing->query->limit;

    filter.until_ns = listing->query->before ? listing->before.start_ns : 0;
    for (size_t wanted = limit + limit / 2 + SPARE_HITS;; wanted *= WIDENING) {
        *hits = (struct run_hits){0};
        int result = listing->source->find_runs(listing->source, &filter, wanted, &listing->arena,
                                                hits, error)
                         ?: read_hits(listing, hits, error);

        if (result < 0 || !hits->horizon_ns ||
            is_full_before(listing, &(struct place){.start_ns = hits->horizon_ns}))
            return result;
    }
}

int runs_list(struct span_source *source, const struct list_query *query, json_t **ret_list,
              struct error *error)
{
    __attribute__((cleanup(listing_done))) struct listing listing = {
        source, query, {.start_ns = UINT64_MAX}, .read = json_object()};
    struct run_hits hits;

    if (query->before && !parse_place(query->before, &listing.before))
        return error_set(error, -EINVAL, "\"before\" must be the \"next\" of an earlier page");
    int result = fill(&listing, &hits, error);
    if (result < 0)
        return result == -EINVAL ? -EIO : result;
    size_t shown = MIN(listing.count, query->limit);
    json_t *rows = json_array(), *list = runs_json(rows);
    for (size_t i = 0; list && i < shown; i++)
        json_array_append(rows, listing.rows[i].json);
    /* A search that starts further back can reach further. */
    if (shown && (listing.count > shown || hits.stopped_short))
        json_object_set_new(list, "next", place_json(&listing.rows[shown - 1].place));
    if (hits.stopped_short && listing.count == shown) {
        log_warn("%s has more than a search can reach, so the list may lack older runs; they are "
                 "found by their id",
                 source->name);
        json_object_set_new(list, "partial", json_true());
    }
    *ret_list = list;
    return list && !listing.arena.failed ? 0 : error_no_memory(error);
}
