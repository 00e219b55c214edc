#include "exporter/report/row_memory.h"

#include <pthread.h>

#include "exporter/base/json_text.h"

enum { MAX_KEPT_RUNS = 2000 };

struct row_memory {
    pthread_mutex_t lock;
    json_t *runs; /* the oldest first; each is an array of [start_ns, row] */
};

struct row_memory *row_memory_new(void)
{
    struct row_memory *memory = calloc(1, sizeof(*memory));

    if (memory) {
        pthread_mutex_init(&memory->lock, NULL);
        memory->runs = json_object();
    }
    return memory;
}

void row_memory_free(struct row_memory *memory)
{
    if (memory)
        json_decref(memory->runs);
    free(memory);
}

bool row_memory_recall(struct row_memory *memory, const char *key, struct run_rows *rows)
{
    json_t *pair;
    size_t i;

    pthread_mutex_lock(&memory->lock);
    json_auto_t *kept = json_deep_copy(json_object_get(memory->runs, key));
    pthread_mutex_unlock(&memory->lock);
    json_array_foreach (kept, i, pair) {
        rows->start_ns[i] = json_integer_value(json_array_get(pair, 0));
        json_array_append(rows->json, json_array_get(pair, 1));
    }
    return kept;
}

void row_memory_keep(struct row_memory *memory, const char *key, const struct run_rows *rows)
{
    json_auto_t *kept = json_array();
    json_t *row;
    size_t i;

    json_array_foreach (rows->json, i, row)
        if (!json_is_true(json_at(row, "ended")) ||
            json_array_append_new(
                kept, json_pack("[Io]", (json_int_t)rows->start_ns[i], json_deep_copy(row))) < 0)
            return;
    if (json_array_size(kept) == 0)
        return;
    pthread_mutex_lock(&memory->lock);
    if (json_object_size(memory->runs) >= MAX_KEPT_RUNS)
        json_object_del(memory->runs, json_object_iter_key(json_object_iter(memory->runs)));
    json_object_set_new(memory->runs, key, TAKE(kept));
    pthread_mutex_unlock(&memory->lock);
}
