#include "exporter/record/habits.h"

#include <signal.h>
#include <sys/param.h>

#include "exporter/record/moment.h"

/* Between two sleeps of a poll, a thread works for less than this part of the time. */
enum { POLLING_FRACTION = 10, RETRY_NS = 1000000 };

static bool is_sleep(const struct stretch *stretch)
{
    return stretch->woke_ns > stretch->start_ns && stretch->reason == REASON_SLEEP;
}

static bool has_task_waker(const struct stretch *stretch)
{
    return stretch->waker >= WAKER_POD;
}

static void mark_polling(struct thread_history *thread)
{
    struct habits *habits = &thread->habits;
    struct stretch *before = NULL;

    for (size_t i = 0; i < thread->stretch_count; i++) {
        struct stretch *stretch = &thread->stretches[i];

        if (!is_sleep(stretch) || stretch->sighting.awaits_gil)
            continue;
        if (habits->last_sleep_signature == stretch->signature &&
            POLLING_FRACTION * (stretch->cpu_ns - habits->last_sleep_cpu_ns) <
                stretch->start_ns - habits->last_sleep_ns) {
            stretch->is_polling = true;
            if (before)
                before->is_polling = true;
        }
        before = stretch;
        if (!stretch->is_open) {
            habits->last_sleep_signature = stretch->signature;
            habits->last_sleep_ns = stretch->start_ns;
            habits->last_sleep_cpu_ns = stretch->cpu_ns;
        }
    }
}

/* A wait that times out and starts again is one wait, and whoever ends the last has ended all. */
static void merge_retries(struct thread_history *thread)
{
    struct habits *habits = &thread->habits;
    const struct stretch *next = NULL;

    for (size_t i = 0; i < thread->stretch_count; i++) {
        struct stretch *stretch = &thread->stretches[i];
        struct last_waker *last = &habits->last_wakers[stretch->signature % REMEMBERED_WAKERS];

        if (!is_sleep(stretch) || stretch->sighting.awaits_gil)
            continue;
        if (has_task_waker(stretch)) {
            *last = (struct last_waker){stretch->signature, stretch->waker_tid, stretch->waker};
        } else if (stretch->signature == last->signature && last->kind &&
                   stretch->awaited != AWAITS_TIME &&
                   (stretch->is_open || stretch->is_polling || stretch->waker == WAKER_SIGNAL)) {
            stretch->is_cut_off = stretch->waker == WAKER_SIGNAL;
            stretch->waker = last->kind;
            stretch->waker_tid = last->tid;
            stretch->is_guessed = true;
        }
    }
    for (size_t i = thread->stretch_count; i-- > 0;) {
        struct stretch *stretch = &thread->stretches[i];

        if (!is_sleep(stretch) || stretch->sighting.awaits_gil)
            continue;
        bool is_retried = next && next->signature == stretch->signature &&
                          stretch->awaited != AWAITS_TIME &&
                          next->cpu_ns - stretch->cpu_ns < RETRY_NS &&
                          (!has_task_waker(stretch) || stretch->is_guessed);
        if (is_retried && has_task_waker(next)) {
            stretch->waker = next->waker;
            stretch->waker_tid = next->waker_tid;
            stretch->is_guessed = next->is_guessed;
        }
        stretch->is_cut_off |= stretch->waker == WAKER_SIGNAL || (is_retried && next->is_cut_off);
        stretch->until_ns = is_retried ? next->until_ns : stretch->woke_ns;
        stretch->is_open_ended = stretch->is_open || (is_retried && next->is_open_ended);
        next = stretch;
    }
}

static void count_wake_ups(const struct pod_history *pod, struct thread_history *thread)
{
    struct thread_history *process = leader_of(pod, thread);

    for (size_t i = 0; process && i < thread->stretch_count; i++) {
        const struct stretch *stretch = &thread->stretches[i];
        struct thread_history *waker = is_sleep(stretch) && stretch->waker == WAKER_POD
                                           ? history_thread(pod, stretch->waker_tid)
                                           : NULL;
        const struct place *place = stretch->sighting.place;

        if (stretch->sighting.library_kind == LIBRARY_GPU ||
            (place && (place->traits & TRAIT_POOL || place->phase == PHASE_DATA)))
            process->habits.led_ns = MAX(process->habits.led_ns, stretch->end_ns);
        if (!waker || waker->pid == thread->pid || !(waker = leader_of(pod, waker)))
            continue;
        waker->habits.delivered_ns =
            MIN(waker->habits.delivered_ns ?: UINT64_MAX, stretch->woke_ns);
        waker->habits.woke_parent += waker->parent == thread->pid;
        process->habits.woken_by_parent += thread->parent == waker->pid;
    }
}

static void note_child(const struct pod_history *pod, struct thread_history *child,
                       struct habits *parent)
{
    int signal = child->end_signal;

    /* Threads come in about the order of their births. */
    if (!TAKE_OR(child->habits.is_known, true))
        child->habits.elders_ended =
            parent->children_ended * (parent->first_child_ended_ns <= child->born_ns);
    if (child->ended_ns > pod->end_ns)
        return;
    parent->children_ended++;
    parent->first_child_ended_ns = MIN(parent->first_child_ended_ns ?: UINT64_MAX, child->ended_ns);
    if (!signal || signal == SIGTERM || signal == SIGPIPE || signal == SIGINT)
        return;
    parent->lost_worker_ns = child->ended_ns;
    snprintf(parent->lost_worker, sizeof(parent->lost_worker), "%s (pid %u, SIG%s)", child->name,
             child->pid, sigabbrev_np(signal) ?: "?");
}

static void add_to_families(const struct pod_history *pod, struct thread_history *thread)
{
    struct thread_history *elder = leader_of(pod, thread);

    for (int generation = 0; elder && generation < MAX_GENERATIONS; generation++) {
        elder->habits.cpu_of_family_ns += thread->times[0];
        elder = parent_of(pod, elder);
    }
}

void habits_learn(struct pod_history *pod)
{
    FOR_EACH_THREAD (thread, pod) {
        struct thread_history *parent = parent_of(pod, thread);

        if (!thread->pid)
            continue;
        count_wake_ups(pod, thread);
        mark_polling(thread);
        merge_retries(thread);
        add_to_families(pod, thread);
        if (parent && thread->tid == thread->pid)
            note_child(pod, thread, &parent->habits);
    }
}

bool loop_is_fed(const struct habits *habits, bool uses_pool)
{
    return habits->turns >= 3 &&
           habits->worked >= (uses_pool ? 0.2F : 0.05F) * (habits->worked + habits->waited);
}
