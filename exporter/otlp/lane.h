/* One signal's way out: a bounded queue, and a thread that sends it in batches and retries. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "exporter/otlp/env.h"
#include "exporter/otlp/queue.h"

enum { LANE_MAX_QUEUED_BYTES = 16 << 20 };

enum drop_reason {
    DROP_QUEUE_FULL,
    DROP_REFUSED,
    DROP_TOO_LARGE,
    DROP_NO_MEMORY,
    DROP_EVICTED, /* from the store, before it was sent */
    DROP_DAMAGED, /* in the store */
    DROP_REASONS
};

struct lane_stats {
    uint64_t exported, rejected, dropped[DROP_REASONS]; /* items */
    uint64_t retries;
    uint64_t taken; /* parcels, which leave in the order taken unless they are superseded */
    bool retrying;  /* the last attempt failed, and will be made again */
    struct load queued;
    struct error last_failure;
};

struct lane;

int lane_new(const struct otlp_config *config, enum otlp_signal signal, struct lane **ret_lane);
/* Ends the attempt under way. */
void lane_free(struct lane *lane);
DEFINE_AUTO(struct lane *, lane_free)

/* `request` is NULL when it could not be built. What cannot be queued is dropped and counted. */
void lane_push_request(struct lane *lane, const ProtobufCMessage *request, size_t items);
/* For one more item, of any size. */
bool lane_has_room(struct lane *lane);
void lane_supersede(struct lane *lane);
void lane_count_drop(struct lane *lane, enum drop_reason reason, size_t items);
struct lane_stats lane_stats(struct lane *lane);

/* Sends with no batching delay and short back-offs, until lane_wait() returns. */
void lane_hurry(struct lane *lane);
/* Until the queue is empty, or cannot be by `deadline_ns` on the monotonic clock. */
void lane_wait(struct lane *lane, uint64_t deadline_ns);

/* "spans" or "metric points". */
const char *lane_item_name(enum otlp_signal signal);
const char *lane_drop_name(enum drop_reason reason);
