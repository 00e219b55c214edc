/*
 * Makes the store the span lane's long queue. A span that the lane cannot take now waits in its
 * file, and is read back later, by this process or the next. Each file's spans are queued in order.
 */
#pragma once

#include "exporter/export/lane.h"
#include "exporter/store/store.h"
#include "exporter/store/unsent.h"

struct outbox;

/*
 * `rate` is in spans a second. With no lane, it only keeps up a backlog that the table has already,
 * and outbox_add() is all that may be called. Free the lane first, and the store last.
 */
int outbox_new(struct store *store, struct store_name table, struct lane *lane,
               const struct otlp_span_limits *limits, uint64_t rate, struct outbox **ret_outbox);
void outbox_free(struct outbox *outbox);

/* Gives the result of store_append(). A span that cannot be stored is sent from memory. */
int outbox_add(struct outbox *outbox, const struct trace_id *run, int64_t slice,
               const struct span *span, struct error *error);
/* Once a second: notes what was delivered, and queues a second's worth of what waits. */
void outbox_tick(struct outbox *outbox);
/* For exit: queues what the rate allows in `ns`, even if the receiver has been failing. */
void outbox_hurry(struct outbox *outbox, uint64_t ns);
/* Notes what was delivered. Returns the spans that were not. */
uint64_t outbox_settle(struct outbox *outbox);

/* From any thread: about how many bytes of the store wait, beside what is in the lane. */
uint64_t outbox_backlog(const struct outbox *outbox);
