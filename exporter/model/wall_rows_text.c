/* Rows as a span holds them: JSON arrays, in which a row leaves out the callers of the one before.
 */
#include <math.h>
#include <stddef.h>

#include "exporter/base/clock.h"
#include "exporter/base/json_text.h"
#include "exporter/base/text.h"
#include "exporter/model/wall_rows.h"

#define TEXT_FIELD(name, privacy)                                                                  \
    {                                                                                              \
#name, offsetof(struct wall_key, name), sizeof(((struct wall_key *)0)->name), privacy      \
    }

enum { PAGES = 3, LEAST_ROW_SIZE = 32, DUMP_FLAGS = JSON_COMPACT | JSON_REAL_PRECISION(5) };

/* By whether the rows have a cause. */
static const char *const page_keys[2][PAGES] = {
    {"runprobe.wall.rows", "runprobe.wall.rows_2", "runprobe.wall.rows_3"},
    {"runprobe.wall.losses", "runprobe.wall.losses_2", "runprobe.wall.losses_3"},
};

static const struct {
    const char *key;
    size_t offset, size;
    enum privacy privacy;
} text_fields[] = {
    TEXT_FIELD(stack, PRIVACY_STACKS),        TEXT_FIELD(thread, PRIVACY_OPEN),
    TEXT_FIELD(end_stack, PRIVACY_STACKS),    TEXT_FIELD(peer, PRIVACY_ADDRESSES),
    TEXT_FIELD(peer_name, PRIVACY_DNS_NAMES), TEXT_FIELD(call, PRIVACY_OPEN),
    TEXT_FIELD(library, PRIVACY_STACKS),
};

static const char *const amount_keys[AMOUNTS] = {"seconds",  "waits",   "new_s", "idle_cpu_s",
                                                 "worker_s", "peers_s", "cpus",  "ranks"};

static json_t *row_to_json(const struct wall_row *row, const struct wall_key *previous)
{
    struct wall_key abridged = row->key, *key = &abridged;
    json_t *json = json_pack("{ss ss* ss* ss*}", "class", wall_class_names[key->class], "cause",
                             key->cause == CAUSE_NONE ? NULL : cause_names[key->cause], "phase",
                             key->phase ? phase_names[key->phase] : NULL, "detail",
                             key->detail ? detail_names[key->detail] : NULL);

    stack_abridge(key->stack, previous->stack);
    stack_abridge(key->end_stack, previous->end_stack);
    if (key->on_event_loop)
        json_object_set_new(json, "on_event_loop", json_true());
    if (key->rank)
        json_object_set_new(json, "rank", json_integer(key->rank - 1));
    for (int i = 0; i < AMOUNTS; i++)
        if (row->amounts[i])
            json_object_set_new(json, amount_keys[i],
                                i < SUMMED_AMOUNTS ? json_real(seconds_of(row->amounts[i]))
                                                   : json_integer((json_int_t)row->amounts[i]));
    for (size_t i = 0; i < ARRAY_SIZE(text_fields); i++) {
        const char *text = (const char *)key + text_fields[i].offset;
        if (text[0])
            json_object_set_new(json, text_fields[i].key, json_string(text));
    }
    return json;
}

static int by_callers(const void *left, const void *right)
{
    const struct wall_key *a = left, *b = right;

    return stack_compare_callers(a->stack, b->stack)
               ?: stack_compare_callers(a->end_stack, b->end_stack) ?: memcmp(a, b, sizeof(*a));
}

static void sort_by_callers(struct wall_rows *rows)
{
    if (rows->count > 1)
        qsort(rows->items, rows->count, sizeof(*rows->items), by_callers);
}

/* Of a page that begins with the row `first`. */
static json_t *row_in_page(const struct wall_rows *rows, size_t first, size_t index)
{
    static const struct wall_key none;

    return row_to_json(&rows->items[index], index > first ? &rows->items[index - 1].key : &none);
}

/* The end of as many rows from `first` as fit. */
static size_t page_end(const struct wall_rows *rows, size_t first, size_t max_size)
{
    size_t end = first;

    for (size_t size = strlen("["); end < rows->count; end++) {
        json_auto_t *row = row_in_page(rows, first, end);
        if ((size += json_dumpb(row, NULL, 0, DUMP_FLAGS) + strlen(",")) > max_size)
            break;
    }
    return end;
}

static const char *page_text(struct arena *arena, const struct wall_rows *rows, size_t first,
                             size_t end)
{
    json_auto_t *list = json_array();

    for (size_t i = first; i < end; i++)
        json_array_append_new(list, row_in_page(rows, first, i));
    AUTO(free) char *text = json_dumps(list, DUMP_FLAGS);
    return arena_text(arena, text && end > first ? text : "");
}

/* Blurs the rows until they fit. A page that is not needed is "". */
static void write_pages(struct arena *arena, const struct wall_rows *rows, bool with_cause,
                        size_t max_size, int count, const char **ret_pages)
{
    AUTO_ROWS chosen = {0};
    size_t ends[PAGES + 1] = {0};

    for (size_t i = 0; i < rows->count; i++)
        if ((rows->items[i].key.cause != CAUSE_NONE) == with_cause)
            wall_rows_add(&chosen, &rows->items[i]);
    for (int round = 0; chosen.count; round++) {
        bool may_fit = LEAST_ROW_SIZE * chosen.count / count <= max_size;

        sort_by_callers(&chosen);
        for (int page = 0; may_fit && page < count; page++)
            ends[page + 1] = page_end(&chosen, ends[page], max_size);
        if (ends[count] == chosen.count)
            break;
        memset(ends, 0, sizeof(ends));
        wall_rows_blur(&chosen, round);
    }
    for (int page = 0; page < count; page++)
        ret_pages[page] = page_text(arena, &chosen, ends[page], ends[page + 1]);
}

const char *wall_rows_text(struct arena *arena, const struct wall_rows *rows, bool with_cause,
                           size_t max_size)
{
    const char *text;

    write_pages(arena, rows, with_cause, max_size, 1, &text);
    return text;
}

const char *wall_rows_whole_text(struct arena *arena, const struct wall_rows *rows, size_t max_size)
{
    AUTO_ROWS all = {0};

    wall_rows_merge(&all, rows);
    sort_by_callers(&all);
    bool fits = page_end(&all, 0, max_size) == all.count;
    for (size_t i = 0; !fits && i < all.count; i++) {
        stack_shorten(all.items[i].key.stack, STACK_OWN_FRAME);
        stack_shorten(all.items[i].key.end_stack, STACK_OWN_FRAME);
    }
    return page_end(&all, 0, max_size) == all.count ? page_text(arena, &all, 0, all.count) : "";
}

void wall_rows_to_attrs(struct arena *arena, const struct wall_rows *rows, bool with_cause,
                        size_t max_size, struct attrs *attrs)
{
    const char *pages[PAGES];
    uint64_t ns[2] = {0};

    for (size_t i = 0; i < rows->count; i++)
        ns[rows->items[i].key.cause != CAUSE_NONE] += rows->items[i].amounts[AMOUNT_TIME];
    /* A small part of the time is not worth as many bytes. */
    int count = ns[with_cause] >= ns[!with_cause] / 4 ? PAGES : 1;
    write_pages(arena, rows, with_cause, max_size, count, pages);
    for (int page = 0; page < count; page++)
        attrs_set_string(arena, attrs, page_keys[with_cause][page], pages[page]);
}

void wall_rows_shrink_attrs(struct arena *arena, struct attrs *attrs, bool with_cause,
                            size_t max_size)
{
    const char *const *keys = page_keys[with_cause];
    AUTO_ROWS rows = {0};

    if (!attrs_find(attrs, keys[1]))
        return;
    wall_rows_add_attrs(&rows, attrs, with_cause);
    attrs_set_string(arena, attrs, keys[0], wall_rows_text(arena, &rows, with_cause, max_size));
    for (int page = 1; page < PAGES; page++) {
        struct attr *attr = (struct attr *)attrs_find(attrs, keys[page]);
        if (attr)
            memmove(attr, attr + 1, (attrs->items + --attrs->count - attr) * sizeof(*attr));
    }
}

static void add_json(struct wall_rows *rows, const json_t *json, enum privacy allowed,
                     struct wall_key *previous)
{
    double rank = json_at(json, "rank") ? json_number_at(json, "rank") + 1 : 0;
    struct wall_row row = {
        .key = {index_of_name(wall_class_names, WALL_CLASSES, json_text_at(json, "class")),
                index_of_name(cause_names, CAUSE_COUNT, json_text_at(json, "cause")),
                index_of_name(phase_names, PHASES, json_text_at(json, "phase")) % PHASES,
                index_of_name(detail_names, DETAILS, json_text_at(json, "detail")) % DETAILS,
                .on_event_loop = json_is_true(json_at(json, "on_event_loop")),
                .rank = (int32_t)fmin(fmax(rank, 0), MAX_RANK + 1)}};

    for (int i = 0; i < AMOUNTS; i++)
        row.amounts[i] =
            ns_of(json_number_at(json, amount_keys[i])) / (i < SUMMED_AMOUNTS ? 1 : NS_PER_S);
    for (size_t i = 0; i < ARRAY_SIZE(text_fields); i++)
        if (text_fields[i].privacy & allowed)
            text_clean((char *)&row.key + text_fields[i].offset, text_fields[i].size,
                       json_text_at(json, text_fields[i].key), SIZE_MAX);
    stack_restore(row.key.stack, previous->stack);
    stack_restore(row.key.end_stack, previous->end_stack);
    *previous = row.key;
    if (row.key.class < WALL_CLASSES)
        wall_rows_add(rows, &row);
}

static void add_allowed(struct wall_rows *rows, const char *text, enum privacy allowed)
{
    json_auto_t *list = json_loads(text, 0, NULL);
    struct wall_key previous = {0};

    for (size_t i = 0; i < json_array_size(list); i++)
        add_json(rows, json_array_get(list, i), allowed, &previous);
}

void wall_rows_add_text(struct wall_rows *rows, const char *text)
{
    add_allowed(rows, text, ~0U);
    wall_rows_trim(rows);
}

void wall_rows_add_attrs(struct wall_rows *rows, const struct attrs *attrs, bool with_cause)
{
    for (int page = 0; page < PAGES; page++)
        add_allowed(rows, attrs_string(attrs, page_keys[with_cause][page]), ~0U);
    wall_rows_trim(rows);
}

const char *wall_rows_withhold(struct arena *arena, const char *text, enum privacy allowed)
{
    const enum privacy all = PRIVACY_DNS_NAMES | PRIVACY_ADDRESSES | PRIVACY_STACKS;
    AUTO_ROWS rows = {0};

    if ((allowed & all) == all)
        return text;
    add_allowed(&rows, text, allowed);
    sort_by_callers(&rows);
    return rows.count ? page_text(arena, &rows, 0, rows.count) : "[]";
}
