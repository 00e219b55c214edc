/* The agent's own metrics: runprobe.agent.*. */
#pragma once

#include "exporter/agent/attribution.h"
#include "exporter/agent/outputs.h"
#include "exporter/probe/probes.h"
#include "mapping/pod_watch.h"

/* Their share of limits.series, with target_info. */
enum { HEALTH_MAX_SERIES = 210 };

struct health_subject {
    const struct probes *probes;
    const struct attribution *attribution;
    const struct outputs *outputs;
    struct pod_watch *watch; /* NULL without a cluster */
};

/* The points are left without a start. */
void health_add_metrics(const struct health_subject *subject, struct arena *arena,
                        struct metric_set *set);
