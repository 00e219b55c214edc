#include "exporter/model/wall_rows.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "exporter/base/cleanup.h"

/* From this share, there is room for so few rows that one frame of each must do. */
#define CRAMPED_SHARE (1.0 / 8)

enum { MAX_UNTRIMMED_ROWS = 320 };

const char *const detail_names[DETAILS] = {DETAIL_ROWS(NAME_OF_ROW)};

void wall_row_add_amounts(struct wall_row *into, const struct wall_row *from)
{
    for (int i = 0; i < AMOUNTS; i++)
        into->amounts[i] = i < SUMMED_AMOUNTS ? into->amounts[i] + from->amounts[i]
                                              : MAX(into->amounts[i], from->amounts[i]);
}

/* False if none of the first `count` has its key. */
static bool add_to_same(struct wall_row *items, size_t count, const struct wall_row *row)
{
    struct wall_row *same = items, *end = same + count;

    while (same < end && memcmp(&same->key, &row->key, sizeof(row->key)) != 0)
        same++;
    if (same < end)
        wall_row_add_amounts(same, row);
    return same < end;
}

static void add_to(struct wall_rows *rows, const struct wall_row *row)
{
    if (add_to_same(rows->items, rows->count, row))
        return;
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

/* A loss counts for more, since a finding will cite it. */
static bool is_light(const struct wall_row *row, double light_ns)
{
    return (double)row->amounts[AMOUNT_TIME] * (row->key.cause == CAUSE_NONE ? 1 : 2) < light_ns;
}

/* Whether two rows would merge, if both gave up enough. */
static bool are_kin(const struct wall_key *a, const struct wall_key *b)
{
    return a->class == b->class && a->cause == b->cause && a->phase == b->phase;
}

static bool has_light_kin(const struct wall_rows *rows, const struct wall_row *row, double light_ns)
{
    for (const struct wall_row *other = rows->items; other < rows->items + rows->count; other++)
        if (other != row && are_kin(&other->key, &row->key) && is_light(other, light_ns))
            return true;
    return false;
}

static void forget_if_rare(const struct wall_rows *rows, struct wall_key *key, char *field,
                           size_t size, double light_ns)
{
    size_t offset = field - (char *)key;
    double ns = 0;

    for (size_t i = 0; field[0] && i < rows->count && ns < light_ns; i++)
        if (strcmp((const char *)&rows->items[i].key + offset, field) == 0)
            ns += (double)rows->items[i].amounts[AMOUNT_TIME];
    if (ns < light_ns)
        memset(field, 0, size);
}

/* A hundred peers of one line cost it their names, and not its frames. */
static void forget_rare_names(const struct wall_rows *rows, struct wall_key *key, double light_ns)
{
    forget_if_rare(rows, key, key->peer, sizeof(key->peer), light_ns);
    forget_if_rare(rows, key, key->peer_name, sizeof(key->peer_name), light_ns);
    forget_if_rare(rows, key, key->call, sizeof(key->call), light_ns);
    forget_if_rare(rows, key, key->library, sizeof(key->library),
                   key->stack[0] ? INFINITY : light_ns);
}

static size_t depth_of(const struct wall_key *key)
{
    return stack_depth(key->stack) + stack_depth(key->end_stack);
}

static void give_to_caller(struct wall_key *key)
{
    if (depth_of(key))
        stack_shorten(key->end_stack[0] ? key->end_stack : key->stack, STACK_CALLERS);
    else
        *key = (struct wall_key){key->class, key->cause, .phase = key->phase};
}

static void merge_alike(struct wall_rows *rows)
{
    size_t kept = 0;

    for (size_t i = 0; i < rows->count; i++)
        if (!add_to_same(rows->items, kept, &rows->items[i]) && kept++ < i)
            rows->items[kept - 1] = rows->items[i];
    rows->count = kept;
}

/* The deepest go first, so that rows meet in the innermost caller that they share. */
static void merge_into_callers(struct wall_rows *rows, double light_ns)
{
    size_t deepest = 0;

    for (size_t i = 0; i < rows->count; i++)
        deepest = MAX(deepest, depth_of(&rows->items[i].key));
    for (size_t depth = deepest + 1; depth-- > 0;) {
        bool moved = false;

        for (struct wall_row *row = rows->items; row < rows->items + rows->count; row++) {
            if (is_light(row, light_ns) && has_light_kin(rows, row, light_ns) &&
                depth_of(&row->key) == depth) {
                give_to_caller(&row->key);
                moved = true;
            }
        }
        if (moved)
            merge_alike(rows);
    }
}

/* A light row with kin stays, and gathers the rare chains of a long run. */
static void drop_trifles(struct wall_rows *rows, double light_ns)
{
    for (size_t i = rows->count; i-- > 0;) {
        struct wall_row *row = &rows->items[i];
        bool is_trifle = is_light(row, light_ns);

        for (size_t j = 0; is_trifle && j < rows->count; j++)
            is_trifle = j == i || !are_kin(&rows->items[j].key, &row->key);
        if (is_trifle)
            *row = rows->items[--rows->count];
    }
}

void wall_rows_blur(struct wall_rows *rows, int round)
{
    double share = exp2(round / 2.0) / 1024, light_ns = 2;

    for (size_t i = 0; i < rows->count; i++)
        light_ns += share * (double)rows->items[i].amounts[AMOUNT_TIME];
    for (struct wall_row *row = rows->items; row < rows->items + rows->count; row++) {
        if (is_light(row, light_ns))
            forget_rare_names(rows, &row->key, light_ns);
        if (share >= CRAMPED_SHARE) {
            stack_shorten(row->key.stack, STACK_OWN_FRAME);
            stack_shorten(row->key.end_stack, STACK_OWN_FRAME);
        }
    }
    merge_alike(rows);
    merge_into_callers(rows, light_ns);
    drop_trifles(rows, light_ns / 2);
}

void wall_rows_trim(struct wall_rows *rows)
{
    for (int round = 0; rows->count > WALL_MAX_ROWS; round++)
        wall_rows_blur(rows, round);
}

/* Not trimmed at once: a chain that will be heavy is light when it first comes. */
void wall_rows_add(struct wall_rows *rows, const struct wall_row *row)
{
    add_to(rows, row);
    if (rows->count > MAX_UNTRIMMED_ROWS)
        wall_rows_trim(rows);
}

void wall_rows_merge(struct wall_rows *into, const struct wall_rows *from)
{
    for (size_t i = 0; i < from->count; i++)
        wall_rows_add(into, &from->items[i]);
    wall_rows_trim(into);
}

void wall_rows_done(struct wall_rows *rows)
{
    free(TAKE(rows->items));
    rows->count = 0;
}
