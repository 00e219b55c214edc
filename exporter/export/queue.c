#include "exporter/export/queue.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

static void add_load(struct load *load, const struct parcel *parcel)
{
    load->parcels++;
    load->items += parcel->items;
    load->size += parcel->size;
}

void queue_push(struct queue *queue, struct parcel *parcel)
{
    DL_APPEND(queue->head, parcel);
    add_load(&queue->held, parcel);
}

static struct parcel *detach(struct queue *queue, struct parcel *parcel)
{
    DL_DELETE(queue->head, parcel);
    queue->held.parcels--;
    queue->held.items -= parcel->items;
    queue->held.size -= parcel->size;
    return parcel;
}

struct parcel *queue_take(struct queue *queue)
{
    queue->batch = (struct load){0};
    return detach(queue, queue->head);
}

void parcel_settle(struct parcel *parcel)
{
    if (parcel->settled)
        *parcel->settled = true;
    free(parcel);
}

void queue_supersede(struct queue *queue)
{
    while (queue->head && queue->held.parcels > queue->batch.parcels)
        parcel_settle(detach(queue, queue->head->prev));
    for (struct parcel *parcel = queue->head; parcel; parcel = parcel->next)
        parcel->superseded = true;
}

uint8_t *queue_begin_batch(struct queue *queue, size_t max_items, size_t max_size)
{
    struct load *batch = &queue->batch;
    const struct parcel *parcel = queue->head;

    do {
        add_load(batch, parcel);
        parcel = parcel->next;
    } while (parcel && batch->items + parcel->items <= max_items &&
             batch->size + parcel->size <= max_size);

    uint8_t *bytes = malloc(batch->size), *end = bytes;
    for (const struct parcel *taken = queue->head; bytes && taken && taken != parcel;
         taken = taken->next)
        end = mempcpy(end, taken->bytes, taken->size);
    return bytes;
}

void queue_end_batch(struct queue *queue, bool will_retry)
{
    for (size_t i = 0; queue->head && i < queue->batch.parcels; i++)
        if (!will_retry || queue->head->superseded)
            parcel_settle(detach(queue, queue->head));
    queue->batch = (struct load){0};
}

void queue_done(struct queue *queue)
{
    while (queue->head)
        free(queue_take(queue));
}
