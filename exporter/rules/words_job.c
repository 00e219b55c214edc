/* The words for time that a job loses to its own code and workers. */
#include <inttypes.h>
#include <math.h>

#include "exporter/rules/subject.h"

static bool has_frame_in(const struct subject *subject, const char *package)
{
    const struct wall_rows *rows = &subject->replica->sum.wall_rows;
    char mark[48];

    snprintf(mark, sizeof(mark), "@%s/", package);
    for (size_t i = 0; i < rows->count; i++)
        if (strstr(rows->items[i].key.stack, mark))
            return true;
    return false;
}

static bool uses_lightning(const struct subject *subject)
{
    return has_frame_in(subject, "lightning") || has_frame_in(subject, "pytorch_lightning");
}

static void cite_each_wait(const struct subject *subject, struct finding *out)
{
    double waits = seconds_of(subject->chain.amounts[AMOUNT_WAITS]);

    if (waits >= 2)
        add_line(out->evidence, "That was about %.0f waits of %s.", waits,
                 DURATION(mean_wait_ns(subject)));
}

static const char *prefetch_advice(const struct subject *subject)
{
    if (chain_has_frame_in(subject, "tensorflow/python/data/"))
        return "Give map() num_parallel_calls=tf.data.AUTOTUNE and end the pipeline with "
               "prefetch(), or cache() it.";
    if (chain_has_frame_in(subject, "keras/src/trainers/data_adapters/"))
        return "Give the PyDataset workers=2 or more, with use_multiprocessing=True.";
    if (chain_has_frame_in(subject, "datasets/"))
        return "Do that work once, in Dataset.map(num_proc=...), or read through a DataLoader with "
               "workers.";
    return "Prepare batches ahead, in other threads or processes: prefetch, or cache the result.";
}

void word_input(const struct subject *subject, struct finding *out)
{
    const char *setting =
        has_frame_in(subject, "transformers") ? "dataloader_num_workers" : "num_workers";
    double idle = idle_cpus(subject), workers = (double)worker_count(&subject->chain);

    if (subject->chain.key.detail == DETAIL_HANDOVER) {
        SAY(out->summary, "No task was running, as tasks were being pickled or unpickled%s.",
            actor_place(subject).text);
        SAY(out->advice, "Send each task only what it needs, and give large shared data to the "
                         "workers once: in an initializer, a file or a memory map.");
    } else if (!waits_for_workers(subject)) {
        if (subject->chain.key.thread[0]) /* one of its library's own */
            SAY(out->summary, "The loop waited%s while each batch was prepared%s.",
                place_phrase(subject->chain.key.stack).text,
                place_phrase(subject->chain.key.end_stack).text);
        else
            SAY(out->summary, "The loop prepared its batches itself%s.", actor_place(subject).text);
        if (uses_data_loader(subject))
            SAY(out->advice, "Set %s=%.0f, so that batches are made while the loop trains%s.",
                setting, fmin(fmax(idle, 1), 8),
                idle >= 1 ? "" : ", and give the run another CPU for that");
        else
            SAY(out->advice, "%s", prefetch_advice(subject));
    } else {
        SAY(out->summary, "%s could not keep up, computing%s.", actor_of(subject),
            actor_place(subject).text);
        if (idle >= 1 && uses_data_loader(subject))
            SAY(out->advice, "Raise %s to %.0f; %.0f %s idle.", setting, workers + idle, idle,
                idle > 1 ? "CPUs were" : "CPU was");
        else if (idle >= 1)
            SAY(out->advice, "Make that work cheaper, or %s.", overlap_advice(subject).text);
        else
            SAY(out->advice, "Make that work cheaper, do it once beforehand, or give the run more "
                             "CPUs. None was idle, so more workers alone will not help.");
    }
}

void word_churn(const struct subject *subject, struct finding *out)
{
    SAY(out->summary, "%s had been started again, and had yet to deliver anything.",
        actor_of(subject));
    add_line(out->evidence, "The run forked %" PRIu64 " processes.",
             subject->totals[TOTAL_PROCESS_FORKS]);
    if (subject->chain.key.end_stack[0])
        add_line(out->evidence, "Most of the start-up was%s.", actor_place(subject).text);
    SAY(out->advice, "%s",
        uses_data_loader(subject)
            ? "Set persistent_workers=True on the DataLoader."
            : "Start the workers once, and keep them from one round of work to the next.");
}

void word_sleeping(const struct subject *subject, struct finding *out)
{
    SAY(out->summary, "%s slept%s, while nothing in the run worked for the loop.",
        actor_of(subject), actor_place(subject).text);
    cite_each_wait(subject, out);
    cite_refusals(subject, out);
    if (subject->totals[TOTAL_TCP_REFUSED] > 1)
        SAY(out->advice,
            "It looks like a back-off after refused connections. Start or correct that "
            "peer, or move the retries out of the loop.");
    else if (blocks_event_loop(subject))
        SAY(out->advice, "The sleep blocks the event loop, and every request on it. Await "
                         "asyncio.sleep() instead.");
    else
        SAY(out->advice, "Remove or shorten the sleep. If it is a back-off or a poll, mend what it "
                         "retries, or wait for the event itself.");
}

void word_outside(const struct subject *subject, struct finding *out)
{
    const char *call = subject->chain.key.call;
    bool is_lock = strcmp(call, "flock") == 0 || strcmp(call, "fcntl") == 0;
    bool writes = strstr(call, "write") || strstr(call, "send");

    SAY(out->summary, "%s waited%s for a process outside the run, %s.", actor_of(subject),
        actor_place(subject).text,
        is_lock  ? "which held a file lock"
        : writes ? "which was slow to take its output"
                 : "through a pipe, a socket or a terminal");
    cite_each_wait(subject, out);
    SAY(out->advice, "%s",
        is_lock ? "Find the lock's holder (lslocks), or give this run its own copy of what is "
                  "locked, such as a cache folder."
        : writes
            ? "Print less, or write to a file instead."
            : "Find what is at the other end (lsof), and make it faster or read from it ahead.");
}

void word_deadlock(const struct subject *subject, struct finding *out)
{
    if (subject->chain.key.detail == DETAIL_DEAD_WORKER) {
        SAY(out->summary, "The loop waited%s for a worker that had been killed: %s.",
            actor_place(subject).text, subject->chain.key.thread);
        SAY(out->advice,
            "Find out why it died (memory is the usual reason), and have the loop check "
            "that its workers live while it waits.");
        return;
    }
    SAY(out->summary, "%s waited%s for something that no thread was working on.", actor_of(subject),
        actor_place(subject).text);
    if (subject->chain.key.call[0])
        add_line(out->evidence, "The wait was in %s.", subject->chain.key.call);
    SAY(out->advice, "Look for a lock that is never released (one held across a fork, say), or a "
                     "queue that nobody fills. Give the wait a timeout.");
}

void word_kernel(const struct subject *subject, struct finding *out)
{
    const char *call = subject->chain.key.call;
    bool is_memory = strcmp(call, "page fault") == 0 || strstr(call, "map") ||
                     strcmp(call, "madvise") == 0 || strcmp(call, "brk") == 0;
    bool forks = strstr(call, "clone") || strstr(call, "fork");

    SAY(out->summary, "The loop ran in the kernel%s%s%s%s.", actor_place(subject).text,
        call[0] && strcmp(call, "other") != 0 ? ", mostly for " : "",
        strcmp(call, "other") != 0 ? call : "", strcmp(call, "page fault") == 0 ? "s" : "");
    SAY(out->advice, "%s",
        is_memory
            ? "Reuse large buffers instead of allocating them at each step, or keep freed memory "
              "with MALLOC_TRIM_THRESHOLD_ and MALLOC_MMAP_THRESHOLD_, or with tcmalloc."
        : forks
            ? "Start fewer processes, or start them before the parent has grown large."
            : "Make fewer, larger calls: buffer reads and writes, and pack small files together.");
}

void word_gil(const struct subject *subject, struct finding *out)
{
    const struct wall_key *key = &subject->chain.key;

    SAY(out->summary, "The loop waited%s for Python's interpreter lock, which %s held%s.",
        place_phrase(key->stack).text, key->thread[0] ? key->thread : "another thread",
        place_phrase(key->end_stack).text);
    SAY(out->advice, "Move that thread's work to a process, or have it do less.");
}

void word_gc(const struct subject *subject, struct finding *out)
{
    SAY(out->summary, "The garbage collector ran, mostly%s.",
        actor_place(subject).text[0] ? actor_place(subject).text : " in the loop's own thread");
    SAY(out->advice, "Call gc.freeze() once the data is loaded, raise gc.set_threshold(), and keep "
                     "gc.collect() out of the loop.");
}

void word_start(const struct subject *subject, struct finding *out)
{
    SAY(out->summary, "%s imported modules or started up%s.", actor_of(subject),
        actor_place(subject).text);
    SAY(out->advice,
        "Compile the bytecode into the image (python -m compileall), keep packages on a "
        "local disk, and import what is rarely needed where it is used.");
}

void word_recompiling(const struct subject *subject, struct finding *out)
{
    SAY(out->summary, "The loop compiled%s, and went on doing so after its first steps.",
        actor_place(subject).text);
    SAY(out->advice,
        "Pad batches to a few fixed shapes, and make the compiled function once, outside the loop. "
        "%s",
        has_frame_in(subject, "jax")     ? "JAX_EXPLAIN_CACHE_MISSES=1 says what changed."
        : has_frame_in(subject, "torch") ? "TORCH_LOGS=recompiles says what changed."
                                         : "Pass tensors, not Python numbers.");
}

void word_eval(const struct subject *subject, struct finding *out)
{
    SAY(out->summary, "The loop evaluated the model%s.",
        place_phrase(subject->chain.key.stack).text);
    SAY(out->advice, "Evaluate less often or on fewer samples%s.",
        has_frame_in(subject, "transformers") ? ": raise eval_steps, or shrink eval_dataset"
        : uses_lightning(subject)        ? ": raise val_check_interval, or set limit_val_batches"
        : has_frame_in(subject, "keras") ? ": raise validation_freq, or set validation_steps"
                                         : "");
}

void word_checkpoint(const struct subject *subject, struct finding *out)
{
    SAY(out->summary, "The loop saved checkpoints%s.", place_phrase(subject->chain.key.stack).text);
    SAY(out->advice, "Save less often%s, or in the background.",
        has_frame_in(subject, "transformers") ? " (save_steps)"
        : uses_lightning(subject)             ? " (ModelCheckpoint's every_n_train_steps)"
        : has_frame_in(subject, "keras")      ? " (ModelCheckpoint's save_freq)"
                                              : "");
}
