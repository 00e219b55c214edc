/* The loop behind `agent` and `exec`: it waits on neither the network nor a disk. */
#pragma once

#include "exporter/agent/attribution.h"
#include "exporter/agent/outputs.h"
#include "exporter/base/event_loop.h"
#include "exporter/probe/probes.h"
#include "mapping/pod_watch.h"

/* Starts as {0}; the caller opens `outputs`, and sets the members before it. */
struct recorder {
    const struct settings *settings;
    struct cgroup_mounts mounts;
    struct pod_watch *watch; /* optional, and needed only by recorder_start(); taken */
    const struct pod_identity *only_pod;
    struct outputs outputs;

    struct event_loop loop;
    struct pod_table *pods;
    struct series_table *series;
    struct attribution attribution;
    struct probe_options probe_options;
    struct probes *probes;
    struct event *window_timer, *ending_timer;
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
/* Ahead of their time. */
void recorder_close_windows(struct recorder *recorder);
/* Reads the probes, and gives all metrics as they stand. */
void recorder_snapshot(struct recorder *recorder, struct arena *arena, struct metric_set *ret_set);
/* Closes every window, and sends what is left. */
void recorder_finish(struct recorder *recorder);
void recorder_done(struct recorder *recorder);
