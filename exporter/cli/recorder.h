/* The loop behind `agent` and `exec`: it owns all state, and never waits on the network. */
#pragma once

#include <event2/event.h>

#include "exporter/cli/attribution.h"
#include "exporter/cli/outputs.h"
#include "exporter/probe/probes.h"
#include "mapping/pod_watch.h"

#define LOOP_CALLBACK(name)                                                                        \
    static void name(evutil_socket_t fd __attribute__((unused)),                                   \
                     short what __attribute__((unused)), void *context)

enum { RECORDER_MAX_WATCHERS = SIGNAL_COUNT + 8 };

/* Starts as {0}; the caller opens `outputs`, and sets the members before it. */
struct recorder {
    const struct settings *settings;
    struct cgroup_mounts mounts;
    struct pod_watch *watch; /* optional, and needed only by recorder_start(); taken */
    const struct pod_identity *only_pod;
    struct outputs outputs;

    struct event_base *loop;
    struct pod_table *pods;
    struct series_table *series;
    struct attribution attribution;
    struct probe_options probe_options;
    struct probes *probes;
    struct event *watchers[RECORDER_MAX_WATCHERS], *window_timer, *ending_timer;
    size_t watcher_count;
    struct instant started, last_read;
    uint64_t clock_stepped_ns; /* when the wall clock last leapt forward, monotonic */
};

void probe_options_from_settings(const struct settings *settings, const char *root,
                                 struct probe_options *ret_options);

/* Makes the loop and attaches the probes. It starts no thread, so privileges can be dropped next.
 */
int recorder_attach(struct recorder *recorder, struct error *error);
/* In its place, or after it has failed: every signal is off for this reason. */
int recorder_attach_nothing(struct recorder *recorder, const struct error *why);
int recorder_start(struct recorder *recorder, struct error *error);
/* Calls `callback` whenever `fd` is readable. */
int recorder_watch(struct recorder *recorder, int fd, event_callback_fn callback, void *context);
/* Ahead of their time. */
void recorder_close_windows(struct recorder *recorder);
/* Reads the probes, and gives all metrics as they stand. */
void recorder_snapshot(struct recorder *recorder, struct arena *arena, struct metric_set *ret_set);
/* Closes every window, and sends what is left. */
void recorder_finish(struct recorder *recorder);
void recorder_done(struct recorder *recorder);
