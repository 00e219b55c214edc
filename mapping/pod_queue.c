#include "mapping/pod_queue.h"

#include <errno.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include "exporter/base/clock.h"

enum { CAPACITY = 32 };

struct message {
    enum pod_update update;
    struct pod_identity pod;
};

struct pod_queue {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int event_fd;
    bool closed;
    struct node_identity node;
    size_t count;
    struct message messages[CAPACITY];
};

int pod_queue_new(struct pod_queue **ret_queue)
{
    AUTO(free) struct pod_queue *queue = calloc(1, sizeof(*queue));

    if (!queue)
        return -ENOMEM;
    queue->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (queue->event_fd < 0)
        return -errno;
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->changed, NULL);
    *ret_queue = TAKE(queue);
    return 0;
}

void pod_queue_free(struct pod_queue *queue)
{
    if (!queue)
        return;
    close(queue->event_fd);
    pthread_cond_destroy(&queue->changed);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

static int unlock(struct pod_queue *queue)
{
    bool closed = queue->closed;

    pthread_mutex_unlock(&queue->lock);
    return closed ? -ECANCELED : 0;
}

int pod_queue_push(struct pod_queue *queue, enum pod_update update, const struct pod_identity *pod)
{
    pthread_mutex_lock(&queue->lock);
    while (queue->count == CAPACITY && !queue->closed)
        pthread_cond_wait(&queue->changed, &queue->lock);
    if (!queue->closed) {
        struct message *message = &queue->messages[queue->count++];
        message->update = update;
        if (pod)
            message->pod = *pod;
        eventfd_write(queue->event_fd, 1);
    }
    return unlock(queue);
}

int pod_queue_set_node(struct pod_queue *queue, const struct node_identity *node)
{
    pthread_mutex_lock(&queue->lock);
    queue->node = *node;
    eventfd_write(queue->event_fd, 1);
    return unlock(queue);
}

int pod_queue_sleep(struct pod_queue *queue, uint64_t ms)
{
    const struct timespec end = timespec_of(clock_monotonic_ns() + ms * NS_PER_MS);
    int result = 0;

    pthread_mutex_lock(&queue->lock);
    while (!queue->closed && result == 0)
        result = pthread_cond_clockwait(&queue->changed, &queue->lock, CLOCK_MONOTONIC, &end);
    return unlock(queue);
}

int pod_queue_fd(const struct pod_queue *queue)
{
    return queue->event_fd;
}

static void apply(const struct message *message, struct pod_table *table, uint64_t now_ns)
{
    switch (message->update) {
    case POD_PUT:
        pod_table_put(table, &message->pod, now_ns);
        break;
    case POD_DELETE:
        pod_table_delete(table, &message->pod, now_ns);
        break;
    case POD_BEGIN_LIST:
        pod_table_begin_list(table);
        break;
    case POD_END_LIST:
        pod_table_end_list(table, now_ns);
        break;
    }
}

bool pod_queue_drain(struct pod_queue *queue, struct pod_table *table, uint64_t now_ns)
{
    bool list_ended = false;
    eventfd_t pushes;

    pthread_mutex_lock(&queue->lock);
    eventfd_read(queue->event_fd, &pushes);
    for (size_t i = 0; i < queue->count; i++) {
        apply(&queue->messages[i], table, now_ns);
        list_ended |= queue->messages[i].update == POD_END_LIST;
    }
    queue->count = 0;
    pthread_cond_signal(&queue->changed);
    unlock(queue);
    return list_ended;
}

void pod_queue_node(struct pod_queue *queue, struct node_identity *ret_node)
{
    pthread_mutex_lock(&queue->lock);
    *ret_node = queue->node;
    unlock(queue);
}

void pod_queue_close(struct pod_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->closed = true;
    pthread_cond_signal(&queue->changed);
    unlock(queue);
}
