/*
 * Records one `exec`. It is in a session of its own and blocks every signal, so it outlives
 * whatever ends the job. It is root for the probes and the cgroup; every other file it opens as the
 * caller.
 */
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

#include "exporter/agent/recorder.h"
#include "exporter/base/caller.h"
#include "exporter/base/exit.h"
#include "exporter/base/text.h"
#include "exporter/config/load.h"
#include "exporter/exec/cgroup.h"
#include "exporter/exec/exec.h"
#include "exporter/exec/launcher.h"
#include "exporter/exec/link.h"
#include "exporter/exec/signals.h"
#include "exporter/render/text.h"
#include "exporter/report/json.h"
#include "mapping/run_id.h"

#define REQUEST_PATIENCE_NS (60 * NS_PER_S)
/* Helpers, such as multiprocessing's resource tracker, end just after their parent. */
#define HELPERS_END_NS (500 * NS_PER_MS)
/* What the command leaves is its work if it uses a hundredth of a core for this long; else a
 * helper. */
#define TRIAL_NS (30 * NS_PER_S)
#define HELPERS_POLL_NS (5 * NS_PER_MS)
#define DETACHED_POLL_NS (200 * NS_PER_MS)

enum { MAX_ARGUMENTS = 1024 };

struct recording {
    struct recorder recorder;
    struct settings settings;
    struct caller_ids caller;
    struct pod_identity pod;
    struct trace_id run;
    struct summary summary;
    struct event *link_watcher, *poll_timer;
    int link_fd;
    pid_t job;
    bool has_cgroup, started, detached, trial_passed;
    int exit_code; /* -1 until it is known */
    uint64_t job_ended_ns, cpu_by_then_ns;
};

static int name_run(struct recording *recording, struct error *error)
{
    const struct settings *settings = &recording->settings;
    struct run_identity *run = &recording->pod.run;

    recording->pod =
        (struct pod_identity){.cgroup_uid = "exec", .workload_class = "exec", .exit_code = -1};
    if (settings->run_id && run_id_parse(settings->run_id, run, error) < 0)
        log_warn("the run gets a new id: %s", error->text);
    if (!run->id[0] && run_id_generate(run->id) < 0)
        return error_set(error, -EIO, "cannot make a run id; give one with --run-id");
    if (!run->platform[0])
        TEXT_COPY(run->platform, "exec");
    TEXT_COPY(run->name, settings->run_name ?: basename(settings->operands[0]));
    run_id_to_trace(run->id, recording->run.bytes);
    launcher_describe(settings->run_id, &recording->pod);
    return 0;
}

/* Takes the caller's arguments, variables and standard error. */
static int read_request(struct recording *recording, struct error *error)
{
    static char *arguments[MAX_ARGUMENTS];
    struct link_message request;
    int count = 0;

    if (link_receive(recording->link_fd, REQUEST_PATIENCE_NS, &request) < 0 ||
        request.kind != LINK_REQUEST || request.fd_count != 1)
        return error_set(error, -EPROTO, "the recorder got no request");
    dup2(request.fds[0], STDERR_FILENO);
    close(request.fds[0]);
    recording->job = request.number;
    char *at = request.text, *end = at + request.size;
    for (; at < end && *at && count < MAX_ARGUMENTS; at += strlen(at) + 1)
        arguments[count++] = at;
    /* The text is never freed: the environment now points into it. */
    for (; at < end; at += strlen(at) + 1)
        if (link_carries_variable(at))
            putenv(at);
    unsetenv("SUDO_UID");
    if (count == 0 ||
        settings_load(COMMAND_EXEC, count, arguments, &recording->settings, error) != 0)
        return -EINVAL;
    if (recording->settings.verbose)
        log_set_level(LOG_LEVEL_DEBUG);
    return 0;
}

static const char *cgroup_of(const struct recording *recording)
{
    return recording->recorder.mounts.root;
}

static int attach(struct recording *recording, int signal_fds[SIGNAL_WATCH_FDS],
                  struct error *error)
{
    struct recorder *recorder = &recording->recorder;
    int result =
        probes_check_host(error)
            ?: exec_cgroup_make(&recorder->mounts, recording->caller.pid, recording->job, error);

    recording->has_cgroup = result == 0;
    return result
               ?: recorder_attach(recorder, error)
               ?: signal_watch_start(cgroup_of(recording), recording->caller.pid, recording->job, signal_fds, error);
}

static int open_outputs(struct recording *recording, struct error *error)
{
    struct outputs *outputs = &recording->recorder.outputs;
    struct caller caller;
    char instance[32];

    caller_find(&caller);
    snprintf(instance, sizeof(instance), "exec-%d", recording->caller.pid);
    outputs->only_run = &recording->run;
    outputs->observe = summary_add_span;
    outputs->observer = &recording->summary;
    return outputs_open(outputs, &recording->settings, recording->settings.store ?: caller.store,
                        instance, error);
}

#define AS_ROOT(recording, call)                                                                   \
    ({                                                                                             \
        caller_open_files_as(NULL);                                                                \
        int as_root = (call);                                                                      \
        caller_open_files_as(&(recording)->caller);                                                \
        as_root;                                                                                   \
    })

static int prepare(struct recording *recording, struct link_message *ready, struct error *error)
{
    struct recorder *recorder = &recording->recorder;

    recorder->settings = &recording->settings;
    recorder->only_pod = &recording->pod;
    int result = caller_of_socket(recording->link_fd, &recording->caller, error);
    if (result < 0)
        return result;
    caller_open_files_as(&recording->caller);
    result = read_request(recording, error)
                 ?: name_run(recording, error)
                 ?: AS_ROOT(recording, attach(recording, ready->fds, error))
                 ?: open_outputs(recording, error);
    close_inherited_descriptors();
    recording->pod.started_ns = clock_wall_ns();
    return result
               ?: recorder_start(recorder, error)
               ?: AS_ROOT(recording, exec_cgroup_add(cgroup_of(recording), recording->job, error));
}

static void print_report(struct recording *recording)
{
    recording->recorder.outputs.observe = NULL;
    summary_finish(&recording->summary);
    json_auto_t *report = report_json(&recording->summary);
    fputc('\n', stderr);
    if (report)
        report_write_text(report, stderr);
}

static void note_status(struct recording *recording)
{
    int code = recording->pod.exit_code = recording->exit_code;

    TEXT_COPY(recording->pod.end_reason, code < 0 ? "Ended" : code == 0 ? "Completed" : "Error");
}

static bool was_told_to_end(void)
{
    sigset_t endings;

    sigemptyset(&endings);
    sigaddset(&endings, SIGTERM);
    return sigtimedwait(&endings, NULL, &(struct timespec){0}) > 0;
}

/* Lets `exec` return, if it still waits, and goes on alone. */
static void detach(struct recording *recording)
{
    recording->detached = true;
    event_del(recording->link_watcher);
    redirect_to_null(STDERR_FILENO);
    close(TAKE_FD(recording->link_fd));
    was_told_to_end(); /* until now, that was meant for the job */
    timer_set(recording->poll_timer, DETACHED_POLL_NS);
}

static void report_so_far(struct recording *recording)
{
    if (recording->exit_code != 0)
        note_status(recording);
    recorder_close_windows(&recording->recorder);
    outputs_flush(&recording->recorder.outputs);
    print_report(recording);
    fputc('\n', stderr);
    log_info("the command left processes running, and they are still being recorded: see "
             "`runprobe report %s`",
             recording->pod.run.id);
}

static void note_job_end(struct recording *recording)
{
    recording->job_ended_ns = clock_monotonic_ns();
    recording->cpu_by_then_ns = exec_cgroup_cpu_ns(cgroup_of(recording));
}

static bool only_helpers_are_left(struct recording *recording)
{
    if (!recording->job_ended_ns && kill(recording->job, 0) < 0)
        note_job_end(recording);
    if (!recording->job_ended_ns || clock_monotonic_ns() - recording->job_ended_ns < TRIAL_NS ||
        TAKE_OR(recording->trial_passed, true))
        return false;
    return exec_cgroup_cpu_ns(cgroup_of(recording)) - recording->cpu_by_then_ns < TRIAL_NS / 100;
}

LOOP_CALLBACK(on_poll)
{
    struct recording *recording = context;

    timer_set(recording->poll_timer, recording->detached ? DETACHED_POLL_NS : HELPERS_POLL_NS);
    if (exec_cgroup_is_empty(cgroup_of(recording)) ||
        (recording->detached && (was_told_to_end() || only_helpers_are_left(recording)))) {
        event_base_loopbreak(recording->recorder.loop.base);
    } else if (!recording->detached &&
               clock_monotonic_ns() - recording->job_ended_ns >= HELPERS_END_NS) {
        report_so_far(recording);
        detach(recording);
    }
}

LOOP_CALLBACK(on_link)
{
    struct recording *recording = context;
    struct link_message message = {0};
    int result = link_receive(recording->link_fd, 0, &message);

    free(message.text);
    if (result == 0 && message.kind == LINK_STARTED) {
        /* From here on the run exists, even if this process is killed. */
        recording->started = true;
        recorder_close_windows(&recording->recorder);
    } else if (result == -EPIPE && !exec_cgroup_is_empty(cgroup_of(recording))) {
        recording->started = true;
        detach(recording);
    } else if (result == -EPIPE || (result == 0 && !recording->started)) {
        event_base_loopbreak(recording->recorder.loop.base);
    } else if (result == 0) {
        recording->exit_code = exec_status_of(message.number);
        note_job_end(recording);
        event_del(recording->link_watcher);
        on_poll(-1, 0, recording);
    }
}

static void record(struct recording *recording)
{
    struct event_loop *loop = &recording->recorder.loop;

    recording->link_watcher = event_loop_watch(loop, recording->link_fd, on_link, recording);
    recording->poll_timer = event_loop_timer(loop, 0, on_poll, recording);
    if (!loop->failed)
        event_base_dispatch(loop->base);
    if (!recording->started)
        return;
    note_status(recording);
    recording->pod.ended = true;
    recording->pod.finished_ns = clock_wall_ns();
    recorder_finish(&recording->recorder);
    if (!recording->detached)
        print_report(recording);
}

static void recording_done(struct recording *recording)
{
    recorder_done(&recording->recorder);
    caller_open_files_as(NULL);
    if (recording->has_cgroup)
        exec_cgroup_remove(cgroup_of(recording));
    summary_done(&recording->summary);
    settings_done(&recording->settings);
}

/* The first process returns, so that sudo ends and gives the terminal back before the job starts.
 */
static bool go_into_the_background(void)
{
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    prctl(PR_SET_NAME, "runprobe-record");
    return fork() == 0 && setsid() >= 0;
}

int command_exec_recorder(const char *link_name)
{
    struct recording recording = {.link_fd = link_connect(link_name), .exit_code = -1};
    struct link_message ready = {LINK_READY, .fds = {-1, -1}, .fd_count = SIGNAL_WATCH_FDS};
    struct error error = {"the recorder's request is malformed"};

    if (recording.link_fd < 0) {
        log_error("only `runprobe exec` starts a recorder: %s", strerror(-recording.link_fd));
        return EXIT_FAILED;
    }
    if (!go_into_the_background())
        return EXIT_DONE;
    int result = prepare(&recording, &ready, &error) ?: link_send(recording.link_fd, &ready);
    for (size_t i = 0; i < SIGNAL_WATCH_FDS; i++)
        close_at_exit(&ready.fds[i]);
    if (result == 0)
        record(&recording);
    recording_done(&recording);
    if (result < 0)
        link_send(recording.link_fd, &(struct link_message){LINK_REFUSED, .text = error.text,
                                                            .size = strlen(error.text)});
    return EXIT_DONE;
}
