/* Where a loop's time went, by chain. Past a cap, the lightest rows merge into their callers. */
#pragma once

#include "exporter/model/attrs.h"
#include "exporter/model/quantities.h"
#include "exporter/model/stack.h"

enum { WALL_MAX_ROWS = 64, MAX_RANK = 999999 };

/* clang-format off */
#define DETAIL_ROWS(ROW) \
    ROW(NONE, "") ROW(CONNECTING, "connecting") ROW(SYN_DROPPED, "syn_dropped") \
    ROW(SENDING, "sending") ROW(NAGLE, "nagle") ROW(PEER_NAGLE, "peer_nagle") \
    ROW(DOWNLOAD_LOSS, "download_loss") ROW(STRANDED, "stranded") ROW(DEAD_WORKER, "dead_worker") \
    ROW(HANDOVER, "handover") ROW(IN_TRAINING, "in_training") ROW(JOINING, "joining")
/* clang-format on */

#define DETAIL_ID(id, name) DETAIL_##id,
enum wall_detail { DETAIL_ROWS(DETAIL_ID) DETAILS };

extern const char *const detail_names[DETAILS];

/* Compared as bytes, so it starts zeroed and its texts end in zeros. */
struct wall_key {
    uint8_t class, cause, phase, detail;
    int32_t on_event_loop; /* the loop's thread was inside one of an event loop's tasks */
    int32_t rank;          /* counted from 1 here; 0 for a loop that has none */
    char stack[STACK_SIZE];
    /* Of the chain's last link. `thread` is empty if that is the loop itself. */
    char thread[48], end_stack[STACK_SIZE];
    char peer[56], peer_name[96];
    char call[24], library[32];
};

enum wall_amount {
    AMOUNT_TIME,
    AMOUNT_WAITS,     /* how many the time was made of, in billionths */
    AMOUNT_NEW,       /* of the time, on connections that were new */
    AMOUNT_IDLE_CPUS, /* the time, times the CPUs that the run could have used and nobody did */
    AMOUNT_WORKERS,   /* the time, times the workers that did the same job as the chain's end */
    AMOUNT_PEERS,     /* the time of the pod's average other rank, in that class at that line */
    SUMMED_AMOUNTS,
    AMOUNT_CPUS = SUMMED_AMOUNTS, /* the most that its end was allowed */
    AMOUNT_RANKS,                 /* that stood there, in a standstill */
    AMOUNTS,
};

struct wall_row {
    struct wall_key key;
    uint64_t amounts[AMOUNTS];
};

/* Starts as {0}. */
struct wall_rows {
    struct wall_row *items;
    size_t count;
};

void wall_row_add_amounts(struct wall_row *into, const struct wall_row *from);
void wall_rows_add(struct wall_rows *rows, const struct wall_row *row);
void wall_rows_merge(struct wall_rows *into, const struct wall_rows *from);
/* Merges or drops the light rows. Each round, from 0, reaches heavier ones, and at last all. */
void wall_rows_blur(struct wall_rows *rows, int round);
/* To WALL_MAX_ROWS. */
void wall_rows_trim(struct wall_rows *rows);
/* Heaviest first. */
void wall_rows_sort(struct wall_rows *rows);
void wall_rows_done(struct wall_rows *rows);

#define AUTO_ROWS __attribute__((cleanup(wall_rows_done))) struct wall_rows

/* The rows that have a cause, or those that have none, as JSON of at most `max_size` bytes. */
const char *wall_rows_text(struct arena *arena, const struct wall_rows *rows, bool with_cause,
                           size_t max_size);
/* All of the rows, with as many frames as fit. "" if even that is too long. */
const char *wall_rows_whole_text(struct arena *arena, const struct wall_rows *rows,
                                 size_t max_size);
void wall_rows_add_text(struct wall_rows *rows, const char *text);
/* The same in up to three attributes, each of at most `max_size` bytes. */
void wall_rows_to_attrs(struct arena *arena, const struct wall_rows *rows, bool with_cause,
                        size_t max_size, struct attrs *attrs);
void wall_rows_add_attrs(struct wall_rows *rows, const struct attrs *attrs, bool with_cause);
/* Makes one attribute of those. */
void wall_rows_shrink_attrs(struct arena *arena, struct attrs *attrs, bool with_cause,
                            size_t max_size);
/* Such a text without the fields whose class is not in `allowed`. */
const char *wall_rows_withhold(struct arena *arena, const char *text, enum privacy allowed);
