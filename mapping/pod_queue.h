/* Carries updates from the watch's thread to the table's owner. When full, the sender waits. */
#pragma once

#include "mapping/pod_table.h"

enum pod_update { POD_PUT, POD_DELETE, POD_BEGIN_LIST, POD_END_LIST };

struct pod_queue;

int pod_queue_new(struct pod_queue **ret_queue);
void pod_queue_free(struct pod_queue *queue);

/* For the sender. All return -ECANCELED once the queue is closed. `pod` is NULL for a list. */
int pod_queue_push(struct pod_queue *queue, enum pod_update update, const struct pod_identity *pod);
int pod_queue_set_node(struct pod_queue *queue, const struct node_identity *node);
int pod_queue_sleep(struct pod_queue *queue, uint64_t ms);

/* For the receiver. */
int pod_queue_fd(const struct pod_queue *queue);
/* True if a list ended. */
bool pod_queue_drain(struct pod_queue *queue, struct pod_table *table, uint64_t now_ns);
void pod_queue_node(struct pod_queue *queue, struct node_identity *ret_node);
void pod_queue_close(struct pod_queue *queue);
