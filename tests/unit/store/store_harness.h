/* A store in ./store, with spans that are told apart by a number. */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>

#include "exporter/store/source.h"
#include "exporter/store/store.h"
#include "tests/unit/base/harness.h"

#define RUN(number) (&(struct trace_id){{number}})
#define RUN_1_PATH "store/run-01000000000000000000000000000000.jsonl"

/* Numbers start at 1. Each has a line of the same length. */
enum { NUMBER_BASE = 1000000 };

static struct error error;

static inline struct store *open_store(uint64_t max_bytes)
{
    struct store *store = NULL;

    assert_int_equal(store_open("store", max_bytes, &store, &error), 0);
    return store;
}

static inline int append(struct store *store, uint8_t run, int64_t slice, uint64_t number)
{
    struct span span = {.name = "window", .start_ns = NUMBER_BASE + number};

    return store_append(store, RUN(run), slice, &span, &error);
}

struct contents {
    int result;
    uint64_t count, first, last;
    size_t bad_lines;
};

static inline int tally(void *context, const struct span *span)
{
    struct contents *contents = context;

    contents->last = span->start_ns - NUMBER_BASE;
    if (contents->count++ == 0)
        contents->first = contents->last;
    return 0;
}

static inline struct span_source *open_source(void)
{
    struct span_source *source = NULL;

    assert_int_equal(source_store_new((const char *const[]){"store", NULL}, &source), 0);
    return source;
}

static inline struct contents read_back(uint8_t run, int64_t slice)
{
    AUTO(span_source_free) struct span_source *source = open_source();
    struct contents contents = {0};

    contents.result =
        source->read_trace(source, RUN(run), slice, tally, &contents, &contents.bad_lines, &error);
    return contents;
}

static inline struct stat status_of(const char *path)
{
    struct stat status = {0};

    assert_int_equal(lstat(path, &status), 0);
    return status;
}

static inline void set_written_at(uint8_t run, int64_t slice, time_t time)
{
    char path[128];

    snprintf(path, sizeof(path), "store/%s", store_name_of(RUN(run), slice).text);
    assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){{time, 0}, {time, 0}}, 0), 0);
}

static inline uint64_t health(const struct store *store, const char *name, size_t point)
{
    AUTO_ARENA arena = {0};
    struct metric_set set = {0};

    store_add_health(store_totals(store), &arena, &set);
    for (size_t i = 0; i < set.count; i++)
        if (strcmp(set.metrics[i].name + strlen("runprobe.agent.store."), name) == 0)
            return (uint64_t)set.metrics[i].points[point].value;
    return UINT64_MAX;
}
