/*
 * Packed requests that wait to be sent, with no lock of its own. Protobuf messages merge when
 * their bytes are joined, so a batch is just its parcels end to end.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* One request, freed with free(). Its items are spans or data points. */
struct parcel {
    struct parcel *prev, *next;
    uint64_t queued_ns;
    atomic_bool *settled; /* optional: set once it is delivered, or given up on */
    bool superseded;
    size_t items, size;
    uint8_t bytes[];
};

struct load {
    size_t parcels, items, size;
};

/* Starts as {0}. The batch under way stays at the head until it is settled. */
struct queue {
    struct parcel *head;
    struct load held, batch;
};

void queue_push(struct queue *queue, struct parcel *parcel);
/* Removes the oldest parcel, and ends a batch that is only that. */
struct parcel *queue_take(struct queue *queue);
void parcel_settle(struct parcel *parcel);
/* Forgets all that waits, and the batch under way should it fail. */
void queue_supersede(struct queue *queue);

/* Starts a batch from the head, of at least one parcel. Returns its bytes, or NULL. */
uint8_t *queue_begin_batch(struct queue *queue, size_t max_items, size_t max_size);
void queue_end_batch(struct queue *queue, bool will_retry);
/* Settles nothing. */
void queue_done(struct queue *queue);
