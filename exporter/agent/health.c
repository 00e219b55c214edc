#include "exporter/agent/health.h"

#include <sys/utsname.h>

#include "exporter/base/clock.h"

#define COUNTER(name, ...) METRIC_COUNT_OF("runprobe.agent." name, __VA_ARGS__)
#define GAUGE(name, ...) METRIC_LEVEL_OF("runprobe.agent." name, __VA_ARGS__)

static const struct metric signal_up =
    GAUGE("signal.up", "{signal}", "1 if a signal is measured; else 0, with the reason");
static const struct metric signal_last_read = {"runprobe.agent.signal.last_read", "s",
                                               "Unix time at which a signal was last read",
                                               .kind = METRIC_GAUGE};
static const struct metric build_info =
    GAUGE("build.info", "{build}", "Always 1, with the versions as attributes");
static const struct metric lost =
    COUNTER("lost", "{occurrence}", "What could not be recorded, by cause");
static const struct metric events_limited =
    COUNTER("events.limited", "{event}", "Events left out by the rate limit; totals include them");
static const struct metric sampling_time = {"runprobe.agent.sampling.time", "s",
                                            "CPU time that the wall account's samples took",
                                            .kind = METRIC_COUNTER};
static const struct metric sampling_slowdown =
    GAUGE("sampling.slowdown", "{factor}",
          "How many times less often pods are sampled, to keep the budget");
static const struct metric table_used =
    GAUGE("table.used", "{entry}", "Entries in a bounded table");
static const struct metric table_limit =
    GAUGE("table.limit", "{entry}", "The most entries that a bounded table holds");
static const struct metric api_up =
    GAUGE("kubernetes.up", "{connection}", "1 while this node's pods are being watched");
static const struct metric api_errors =
    COUNTER("kubernetes.errors", "{request}", "Failed requests to the API server");

struct writer {
    struct arena *arena;
    struct metric_set *set;
};

#define put(out, ...) metric_set_put((out)->arena, (out)->set, __VA_ARGS__)

static void put_loss(const struct writer *out, const char *source, const char *cause,
                     uint64_t count)
{
    put(out, &lost, count, LABELS("runprobe.source", source, "runprobe.cause", cause));
}

static void put_table(const struct writer *out, const char *table, uint64_t used, uint64_t limit)
{
    put(out, &table_used, used, LABELS("runprobe.table", table));
    put(out, &table_limit, limit, LABELS("runprobe.table", table));
}

static void put_signal(const struct writer *out, const struct probes *probes, enum signal_id signal)
{
    const char *name = signal_name(signal), *why_off = probes_why_off(probes)[signal];
    struct probe_table tables[PROBE_MAX_TABLES];
    struct probe_stats stats;

    put(out, &signal_up, !why_off, LABELS("runprobe.signal", name, "runprobe.reason", why_off));
    if (why_off || signal == SIGNAL_GPU)
        return;
    probes_stats(probes, signal, &stats);
    for (int i = 0; i < PROBE_LOSS_KINDS; i++)
        put_loss(out, name, probe_loss_names[i], stats.losses[i]);
    put(out, &events_limited, stats.events_skipped, LABELS("runprobe.signal", name));
    if (signal == SIGNAL_WALL) {
        put(out, &sampling_time, seconds_of(stats.sampling_cpu_ns), NULL);
        put(out, &sampling_slowdown, stats.sampling_slowdown, NULL);
    }
    if (stats.last_read_ns)
        put(out, &signal_last_read, seconds_of(stats.last_read_ns),
            LABELS("runprobe.signal", name));
    for (size_t i = 0, count = probes_tables(probes, signal, tables); i < count; i++)
        put_table(out, tables[i].name, tables[i].used, tables[i].limit);
}

static void put_attribution(const struct writer *out, const struct health_subject *subject)
{
    const struct attribution *attribution = subject->attribution;
    struct cgroup_tree_stats tree;
    struct ledger_stats ledger;

    cgroup_tree_stats(attribution->tree, &tree);
    ledger_stats(attribution->ledger, &ledger);
    put_table(out, "cgroups", tree.nodes,
              NODES_PER_CGROUP * subject->outputs->settings->max_cgroups);
    put_table(out, "windows", ledger.pods, ledger.max_pods);
    put_table(out, "series", series_table_count(subject->outputs->series),
              subject->outputs->settings->max_series);
    put_loss(out, "cgroups", "ring_full", cgroup_notices_lost(attribution->notices));
    put_loss(out, "cgroups", "tracking_full", tree.refused);
    put_loss(out, "windows", "tracking_full", ledger.refused);
    put_loss(out, "windows", "unmatched", ledger.pods_never_named);
}

static void put_kubernetes(const struct writer *out, const struct health_subject *subject)
{
    struct pod_watch_stats watch;
    struct pod_table_stats table;

    pod_watch_stats(subject->watch, &watch);
    pod_table_stats(subject->outputs->pods, &table);
    put(out, &api_up, watch.synced && watch.connected && watch.node_found, NULL);
    put(out, &api_errors, watch.errors, NULL);
    put_table(out, "pods", table.pods, subject->outputs->settings->max_cgroups);
    put_loss(out, "pods", "tracking_full", table.dropped);
    put_loss(out, "pods", "malformed", watch.skipped);
}

void health_add_metrics(const struct health_subject *subject, struct arena *arena,
                        struct metric_set *set)
{
    const struct writer out = {arena, set};
    struct utsname system;

    uname(&system);
    put(&out, &build_info, 1,
        LABELS("runprobe.version", RUNPROBE_VERSION, "runprobe.libbpf.version",
               probes_libbpf_version(), "runprobe.kernel.version", system.release));
    for (int i = 0; i < SIGNAL_COUNT; i++)
        if (probes_expect(subject->probes, i))
            put_signal(&out, subject->probes, i);
    if (subject->attribution->tree)
        put_attribution(&out, subject);
    if (subject->watch)
        put_kubernetes(&out, subject);
    otlp_sender_add_health(subject->outputs->sender, arena, set);
    store_add_health(writer_store_totals(subject->outputs->writer), arena, set);
}
