#include "exporter/model/wall_rows.h"

#include <math.h>
#include <stddef.h>
#include <sys/param.h>

#include "exporter/base/clock.h"
#include "exporter/base/json_text.h"
#include "exporter/base/text.h"

#define AUTO_ROWS __attribute__((cleanup(wall_rows_done))) struct wall_rows
#define TEXT_FIELD(name, privacy)                                                                  \
    {                                                                                              \
#name, offsetof(struct wall_key, name), sizeof(((struct wall_key *)0)->name), privacy      \
    }

enum { MAX_UNTRIMMED_ROWS = 320 };

const char *const detail_names[DETAILS] = {DETAIL_ROWS(NAME_OF_ROW)};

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

static const char *const amount_keys[AMOUNTS] = {"seconds",    "waits",    "new_s",
                                                 "idle_cpu_s", "worker_s", "cpus"};

static void add_to(struct wall_rows *rows, const struct wall_row *row)
{
    struct wall_row *same = rows->items, *end = same + rows->count;

    while (same < end && memcmp(&same->key, &row->key, sizeof(row->key)) != 0)
        same++;
    if (same < end) {
        for (int i = 0; i < AMOUNTS; i++)
            same->amounts[i] = i < SUMMED_AMOUNTS ? same->amounts[i] + row->amounts[i]
                                                  : MAX(same->amounts[i], row->amounts[i]);
        return;
    }
    struct wall_row *items = reallocarray(rows->items, rows->count + 1, sizeof(*row));
    if (!items)
        return;
    items[rows->count++] = *row;
    rows->items = items;
}

static int heavier_first(const void *left, const void *right)
{
    const struct wall_row *a = left, *b = right;

    return COMPARE(b->amounts[AMOUNT_TIME], a->amounts[AMOUNT_TIME])
               ?: memcmp(&a->key, &b->key, sizeof(a->key));
}

void wall_rows_sort(struct wall_rows *rows)
{
    if (rows->count > 1)
        qsort(rows->items, rows->count, sizeof(*rows->items), heavier_first);
}

/* The steps by which a row gives up detail. After the last it is gone. */
enum blur { BLUR_LEAF, BLUR_LIBRARIES, BLUR_CALLERS, BLUR_END, BLUR_ALL, BLUR_AWAY };

static void blur(struct wall_key *key, enum blur step)
{
    if (step == BLUR_ALL) {
        *key = (struct wall_key){key->class, key->cause, .phase = key->phase};
        return;
    }
    enum stack_detail detail = step == BLUR_LEAF        ? STACK_FROM_ENTRY
                               : step == BLUR_LIBRARIES ? STACK_OWN_FRAMES
                                                        : STACK_OWN_FRAME;
    stack_shorten(key->stack, detail);
    stack_shorten(key->end_stack, step == BLUR_END ? STACK_NONE : detail);
    if (key->class == WALL_COMPUTE || key->class == WALL_WORKER)
        memset(key->library, 0, sizeof(key->library));
    if (step == BLUR_END && key->peer_name[0])
        memset(key->peer, 0, sizeof(key->peer));
}

/*
 * Each round reaches rows twice as heavy as the last, and takes those before it a step further. A
 * loss counts for more, since a finding will cite it.
 */
static void blur_lightest(struct wall_rows *rows, int round)
{
    AUTO_ROWS old = TAKE_OR(*rows, (struct wall_rows){0});
    double total = 0;

    for (size_t i = 0; i < old.count; i++)
        total += (double)old.items[i].amounts[AMOUNT_TIME];
    for (struct wall_row *row = old.items; row < old.items + old.count; row++) {
        double share = (double)row->amounts[AMOUNT_TIME] / fmax(total, 1);
        int steps = round - (int)log2(fmax(256 * share, 1)) - 2 * (row->key.cause != CAUSE_NONE);

        if (steps >= 0)
            blur(&row->key, MIN(steps, BLUR_ALL));
        if (steps < BLUR_AWAY)
            add_to(rows, row);
    }
}

static void trim(struct wall_rows *rows)
{
    for (int round = 0; rows->count > WALL_MAX_ROWS; round++)
        blur_lightest(rows, round);
}

/* Not trimmed at once: a chain that will be heavy is light when it first comes. */
void wall_rows_add(struct wall_rows *rows, const struct wall_row *row)
{
    add_to(rows, row);
    if (rows->count > MAX_UNTRIMMED_ROWS)
        trim(rows);
}

void wall_rows_merge(struct wall_rows *into, const struct wall_rows *from)
{
    for (size_t i = 0; i < from->count; i++)
        wall_rows_add(into, &from->items[i]);
    trim(into);
}

void wall_rows_done(struct wall_rows *rows)
{
    free(TAKE(rows->items));
    rows->count = 0;
}

static json_t *row_to_json(const struct wall_row *row)
{
    const struct wall_key *key = &row->key;
    json_t *json = json_pack("{ss ss* ss* ss*}", "class", wall_class_names[key->class], "cause",
                             key->cause == CAUSE_NONE ? NULL : cause_names[key->cause], "phase",
                             key->phase ? phase_names[key->phase] : NULL, "detail",
                             key->detail ? detail_names[key->detail] : NULL);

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

static char *dump(struct wall_rows *rows)
{
    json_auto_t *list = json_array();

    wall_rows_sort(rows);
    for (size_t i = 0; i < rows->count; i++)
        json_array_append_new(list, row_to_json(&rows->items[i]));
    return json_dumps(list, JSON_COMPACT | JSON_REAL_PRECISION(5));
}

const char *wall_rows_text(struct arena *arena, const struct wall_rows *rows, bool with_cause,
                           size_t max_size)
{
    AUTO_ROWS chosen = {0};

    for (size_t i = 0; i < rows->count; i++)
        if ((rows->items[i].key.cause != CAUSE_NONE) == with_cause)
            add_to(&chosen, &rows->items[i]);
    for (int round = 0; chosen.count; round++) {
        /* No row is shorter than this, and writing them all is slow. */
        AUTO(free) char *text = 32 * chosen.count <= max_size ? dump(&chosen) : NULL;
        if (text && strlen(text) <= max_size)
            return arena_text(arena, text);
        blur_lightest(&chosen, round);
    }
    return "";
}

static void add_json(struct wall_rows *rows, const json_t *json, enum privacy allowed)
{
    double rank = json_at(json, "rank") ? json_number_at(json, "rank") + 1 : 0;
    struct wall_row row = {
        .key = {index_of_name(wall_class_names, WALL_CLASSES, json_text_at(json, "class")),
                index_of_name(cause_names, CAUSE_COUNT, json_text_at(json, "cause")),
                index_of_name(phase_names, PHASES, json_text_at(json, "phase")) % PHASES,
                index_of_name(detail_names, DETAILS, json_text_at(json, "detail")) % DETAILS,
                .on_event_loop = json_is_true(json_at(json, "on_event_loop")),
                .rank = (int16_t)fmin(fmax(rank, 0), INT16_MAX)}};

    for (int i = 0; i < AMOUNTS; i++)
        row.amounts[i] =
            ns_of(json_number_at(json, amount_keys[i])) / (i < SUMMED_AMOUNTS ? 1 : NS_PER_S);
    for (size_t i = 0; i < ARRAY_SIZE(text_fields); i++)
        if (text_fields[i].privacy & allowed)
            text_clean((char *)&row.key + text_fields[i].offset, text_fields[i].size,
                       json_text_at(json, text_fields[i].key), SIZE_MAX);
    if (row.key.class < WALL_CLASSES)
        wall_rows_add(rows, &row);
}

static void add_allowed(struct wall_rows *rows, const char *text, enum privacy allowed)
{
    json_auto_t *list = json_loads(text, 0, NULL);

    for (size_t i = 0; i < json_array_size(list); i++)
        add_json(rows, json_array_get(list, i), allowed);
}

void wall_rows_add_text(struct wall_rows *rows, const char *text)
{
    add_allowed(rows, text, ~0U);
    trim(rows);
}

const char *wall_rows_withhold(struct arena *arena, const char *text, enum privacy allowed)
{
    const enum privacy all = PRIVACY_DNS_NAMES | PRIVACY_ADDRESSES | PRIVACY_STACKS;
    AUTO_ROWS rows = {0};

    if ((allowed & all) == all)
        return text;
    add_allowed(&rows, text, allowed);
    AUTO(free) char *kept = dump(&rows);
    return arena_text(arena, kept ?: "[]");
}
