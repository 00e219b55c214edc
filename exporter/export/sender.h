/* Sends spans and metrics over OTLP. One thread may pass spans, and another metrics; only the flush
 * waits. */
#pragma once

#include "exporter/export/env.h"
#include "exporter/model/metric.h"
#include "exporter/store/store.h"
#include "exporter/store/unsent.h"

struct otlp_sender;

/*
 * `config` must outlive the sender. Starts a thread for each signal that has an endpoint, so drop
 * capabilities first. With none, the sender does nothing.
 */
int otlp_sender_new(const struct otlp_config *config, struct otlp_sender **ret_sender,
                    struct error *error);
/* Abandons what is still queued. */
void otlp_sender_free(struct otlp_sender *sender);
DEFINE_AUTO(struct otlp_sender *, otlp_sender_free)

/* Neither keeps its argument. What does not fit in the queue is dropped and counted. */
void otlp_sender_add_span(struct otlp_sender *sender, const struct span *span);
void otlp_sender_add_metrics(struct otlp_sender *sender, const struct metric_set *metrics);

/*
 * From now on a stored span waits in `store`, which must outlive the sender, until the receiver has
 * it. So do those that an earlier process left in `table`. A backlog goes at `rate` spans a second.
 */
int otlp_sender_replay_from(struct otlp_sender *sender, struct store *store,
                            struct store_name table, uint64_t rate);
/* Gives the result of store_append(), and sends the span whatever that is. */
int otlp_sender_store_span(struct otlp_sender *sender, struct store *store,
                           const struct trace_id *run, int64_t slice, const struct span *span,
                           struct error *error);
/* Once a second, for the replay. */
void otlp_sender_tick(struct otlp_sender *sender);

/* Waits until one more span can be queued. False if that takes over `timeout_ns`. */
bool otlp_sender_await_room(struct otlp_sender *sender, uint64_t timeout_ns);
uint64_t otlp_sender_spans_delivered(struct otlp_sender *sender);
/* Those in the store that the last flush left for a later process. */
uint64_t otlp_sender_spans_left(struct otlp_sender *sender);

bool otlp_sender_wants_metrics(const struct otlp_sender *sender);

/* Appends runprobe.agent.export.*, with start_ns left at 0. */
void otlp_sender_add_health(struct otlp_sender *sender, struct arena *arena,
                            struct metric_set *metrics);

/*
 * For exit: sends what is queued without the usual delays, and waits at most `timeout_ns`. Fails
 * with -EIO, and says how much and why, if anything given to this sender was not delivered.
 */
int otlp_sender_flush(struct otlp_sender *sender, uint64_t timeout_ns, struct error *error);
