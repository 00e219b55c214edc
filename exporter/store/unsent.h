/*
 * For each file of the store, how many of one writer's last lines the receiver has yet to get. A
 * count from the end still holds when eviction takes a file's older half. The table is mirrored in
 * the store, as far as the disk allows; docs/export.md gives the format.
 */
#pragma once

#include <uthash.h>

#include "exporter/store/name.h"

/* Hashed as bytes, so it has no padding. */
struct unsent_key {
    struct trace_id run;
    int64_t slice;
    uint64_t writer; /* the CRC-32 of its service.instance.id */
};

struct unsent_file {
    struct unsent_key key;
    uint64_t spans, bytes;
    uint64_t queued;     /* the oldest of the spans, which are in memory; not saved */
    uint64_t blocked_in; /* the outbox's last pass that found one of those undelivered */
    size_t row;
    UT_hash_handle hh;
};

struct unsent {
    const char *dir;
    struct store_name table;
    struct unsent_file *files; /* the oldest first */
    int fd;
    size_t rows;
    bool stale, warned;
};

/* Each kind of writer has a table. Another format takes other names, for the sake of a rollback. */
#define UNSENT_OF_AGENT ((struct store_name){".unsent.v1"})
#define UNSENT_OF_BALANCE ((struct store_name){".unsent-balance.v1"})
/* That of `exec`. It is removed once it is empty. */
struct store_name unsent_table_of_run(const struct trace_id *run);

/* Takes up what an earlier process left. `dir` must outlive the table. */
void unsent_open(struct unsent *unsent, const char *dir, struct store_name table);
/* The rows of all the store's tables, to read, with 0 for every writer. */
void unsent_read_all(struct unsent *unsent, int dir_fd);
void unsent_done(struct unsent *unsent);
/* Removes the table of a run whose spans have all been delivered, unless it is being recorded. */
void unsent_forget_run(const char *dir, const struct trace_id *run);

struct unsent_file *unsent_find(const struct unsent *unsent, const struct unsent_key *key);
/* Finds or adds. NULL without memory. */
struct unsent_file *unsent_file_of(struct unsent *unsent, const struct unsent_key *key);
/* Call after each change. A file with no spans left is freed. */
void unsent_save(struct unsent *unsent, struct unsent_file *file);
/* Call now and then: makes up for writes that failed, and drops blank rows. */
void unsent_tidy(struct unsent *unsent);
