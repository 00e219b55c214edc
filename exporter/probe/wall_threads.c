#include "exporter/probe/wall_threads.h"

#include "exporter/base/text.h"
#include "exporter/probe/offcpu_events.h"

static struct wall_pod *add_pod(struct wall_reader *wall, uint64_t id)
{
    struct wall_pod *pod = calloc(1, sizeof(*pod));

    if (!pod)
        return NULL;
    pod->id = id;
    pod->history.start_ns = wall->read_at_ns;
    pod->level = pod->level_of_slots = wall->budget.halvings;
    HASH_ADD(hh, wall->pods, id, sizeof(id), pod);
    if (pod->hh.tbl)
        return pod;
    free(pod);
    return NULL;
}

static struct thread_history *add_thread(struct wall_pod *pod, uint32_t tid)
{
    struct wall_thread *thread = calloc(1, sizeof(*thread));

    if (!thread)
        return NULL;
    struct thread_history *history = &thread->history;
    history->tid = tid;
    history->ended_ns = UINT64_MAX;
    HASH_ADD(hh, pod->history.threads, tid, sizeof(tid), history);
    if (history->hh.tbl)
        return history;
    free(thread);
    return NULL;
}

struct wall_thread *wall_thread_of(const struct probe *probe, uint64_t cgroup, uint32_t tid,
                                   bool add, struct wall_pod **ret_pod)
{
    struct wall_reader *wall = ((struct offcpu_reader *)probe->state)->wall;
    const struct probe_sink *sink = &probe->options->sink;
    struct whereabouts where = sink->locate(sink->context, cgroup);
    struct wall_pod *pod = NULL;

    if (!where.pod)
        return NULL;
    HASH_FIND(hh, wall->pods, &where.pod, sizeof(where.pod), pod);
    if (!pod && (!add || !(pod = add_pod(wall, where.pod))))
        return NULL;
    struct thread_history *thread = history_thread(&pod->history, tid)
                                        ?: add ? add_thread(pod, tid)
                                               : NULL;
    if (!thread)
        return NULL;
    pod->history.has_replicas = where.has_replicas;
    thread->cgroup = cgroup;
    thread->in_main_container = where.in_main_container;
    if (ret_pod)
        *ret_pod = pod;
    return (struct wall_thread *)thread;
}

void wall_thread_remove(struct wall_pod *pod, struct wall_thread *thread)
{
    HASH_DEL(pod->history.threads, &thread->history);
    history_done(&thread->history);
    sleeps_done(&thread->sleeps);
    free(thread);
}

void wall_pod_remove(struct wall_reader *wall, struct wall_pod *pod)
{
    while (pod->history.threads)
        wall_thread_remove(pod, (struct wall_thread *)pod->history.threads);
    HASH_DEL(wall->pods, pod);
    free(pod);
}

void wall_label_thread(const struct probe *probe, const struct thread_slot *slot,
                       char label[THREAD_LABEL_SIZE])
{
    struct wall_pod *pod;
    const struct wall_thread *thread =
        ((struct offcpu_reader *)probe->state)->wall
            ? wall_thread_of(probe, slot->cgroup, slot->tid, false, &pod)
            : NULL;

    text_clean(label, THREAD_LABEL_SIZE, slot->comm, COMM_SIZE);
    if (thread && strcmp(label, pod->loop_name) == 0)
        history_label(&thread->history, label, THREAD_LABEL_SIZE);
}
