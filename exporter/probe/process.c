#include "bpf/process.h"

#include <string.h>
#include <sys/wait.h>

#include "exporter/base/text.h"
#include "exporter/probe/probe.h"

#include "bpf/process.skel.h"

static const struct {
    const char *event_name;
    enum total total;
} changes[PROCESS_CHANGES] = {
    [PROCESS_STARTED] = {"runprobe.process.start", TOTAL_PROCESS_STARTS},
    [PROCESS_FAILED] = {"runprobe.process.exit", TOTAL_PROCESS_FAILURES},
    [PROCESS_OOM_KILLED] = {"runprobe.process.oom_kill", TOTAL_PROCESS_OOM_KILLS},
};

static int open_process(struct probe *probe, const struct btf *btf)
{
    (void)btf;
    return LOADER_OPEN(&probe->loader, process) ? 0 : -ENOMEM;
}

static void on_tally(struct probe *probe, const struct tally_key *key, const struct tally *growth,
                     struct measures *measures)
{
    (void)probe;
    measures->totals[changes[key->kind].total] += growth->values[0];
    measures->totals[TOTAL_PROCESS_FORKS] += growth->values[PROCESS_FORKS];
}

/*
 * The kernel's short name is added when it tells more: a script's, a link's, or one that was
 * chosen. It is all that is known of a process older than the probe, and stands in unless it may be
 * cut.
 */
static void set_names(const struct process_event *process, struct probe_event *event)
{
    const char *file = process->executable.name;
    char comm[COMM_SIZE + 1];

    text_clean(comm, sizeof(comm), process->comm, COMM_SIZE);
    if (!file[0] && strnlen(process->comm, COMM_SIZE) < COMM_SIZE - 1)
        file = process->comm;
    if (file[0])
        probe_event_set_string(event, "process.executable.name", file);
    if (strncmp(file, process->comm, COMM_SIZE - 1) != 0)
        probe_event_set_string(event, "thread.name", comm);
}

static void on_event(struct probe *probe, const void *record, struct probe_event *event,
                     struct measures *measures)
{
    const struct process_event *process = record;
    int status = (int)process->wait_status;

    (void)probe;
    event->name = changes[process->change].event_name;
    set_names(process, event);
    probe_event_set_int(event, "process.pid", process->pid);
    event->severity = exit_severity(process->wait_status);
    if (WIFSIGNALED(status))
        probe_event_set_int(event, "runprobe.process.signal", WTERMSIG(status));
    else if (process->change != PROCESS_STARTED)
        probe_event_set_int(event, "process.exit.code", WEXITSTATUS(status));
    measures_add_event(measures, event);
}

const struct probe_type process_probe = {
    .needs = (const struct kernel_need[]){{"task_struct", "bpf_storage", FIX_NEWER_KERNEL}, {0}},
    .ring_size = 256 * 1024,
    .tallies_per_cgroup = 1,
    .event_size = sizeof(struct process_event),
    .open = open_process,
    .on_tally = on_tally,
    .on_event = on_event,
};
