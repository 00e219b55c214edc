/*
 * One signal's way out: a bounded queue, and a thread that sends it in batches and retries. A batch
 * that is refused is halved until its cause is alone. That span is set aside and tried again
 * slowly, while the rest go on.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "exporter/export/env.h"
#include "exporter/export/queue.h"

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
    uint64_t unserved; /* of the refused, the points for a receiver that takes no metrics */
    uint64_t retries;
    bool retrying;      /* the receiver was away or busy at the last attempt */
    size_t batch_bytes; /* the most that it is thought to take at once */
    struct load queued;
    struct error last_failure;
};

struct lane;

int lane_new(const struct otlp_config *config, enum otlp_signal signal, struct lane **ret_lane);
/* Ends the attempt under way. */
void lane_free(struct lane *lane);
DEFINE_AUTO(struct lane *, lane_free)

/*
 * `request` is NULL when it could not be built. What cannot be queued is dropped and counted.
 * `settled` may be NULL; else it is set at delivery or at a drop, and must outlive the lane till
 * then.
 */
void lane_push_request(struct lane *lane, const ProtobufCMessage *request, size_t items,
                       atomic_bool *settled);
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
