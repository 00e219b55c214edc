#include "exporter/cli/settings_table.h"

#include <assert.h>

#include "exporter/base/clock.h"

enum {
    AGENT = 1 << COMMAND_AGENT,
    EXEC = 1 << COMMAND_EXEC,
    CHECK = 1 << COMMAND_CHECK,
    RUNS = 1 << COMMAND_RUNS,
    REPORT = 1 << COMMAND_REPORT,
    EVERY = AGENT | EXEC | CHECK | RUNS | REPORT,
};

#define HOUR (3600 * NS_PER_S)
#define FIELD(kind, name) .type = SETTING_##kind, .offset = offsetof(struct settings, name)

/* clang-format off */
const struct setting settings_table[] = {
    {.flag = "config", .commands = AGENT | EXEC | CHECK, .variable = "RUNPROBE_CONFIG",
     FIELD(PATH, config), .placeholder = "FILE", .help = "read settings from this YAML file"},
    {.flag = "kubeconfig", .commands = AGENT, .variable = "RUNPROBE_KUBECONFIG",
     .standard_variable = "KUBECONFIG", .key = "kubeconfig", FIELD(PATH, kubeconfig),
     .placeholder = "FILE", .help = "how to reach Kubernetes from outside a pod"},
    {.flag = "node-name", .commands = AGENT, .variable = "RUNPROBE_NODE_NAME",
     .standard_variable = "NODE_NAME", .key = "node_name", FIELD(TEXT, node_name), .max = 253,
     .placeholder = "NAME", .help = "this node's name in Kubernetes"},
    {.flag = "cluster-name", .commands = AGENT | EXEC, .variable = "RUNPROBE_CLUSTER_NAME",
     .key = "cluster_name", FIELD(TEXT, cluster_name), .max = 253,
     .placeholder = "NAME", .help = "the cluster's name on metrics and spans"},
    {.flag = "cgroup-root", .commands = AGENT | CHECK, .variable = "RUNPROBE_CGROUP_ROOT",
     .key = "cgroup_root", FIELD(PATH, cgroup_root),
     .placeholder = "DIR", .help = "record only this part of the cgroup v2 tree"},
    {.flag = "run-id", .commands = EXEC, .variable = "RUNPROBE_RUN_ID",
     .standard_variable = "POLYAXON_RUN_INSTANCE", FIELD(TEXT, run_id), .max = 2048,
     .placeholder = "ID", .help = "the run's id, instead of a new one"},
    {.flag = "store", .commands = EVERY, .variable = "RUNPROBE_STORE", .key = "store",
     FIELD(PATH, store), .placeholder = "DIR", .help = "the local store of spans"},
    {.flag = "store-max-size", .commands = AGENT | EXEC, .variable = "RUNPROBE_STORE_MAX_SIZE",
     .key = "store_max_size", FIELD(SIZE, store_max_bytes), .min = 1 << 20, .max = 1ULL << 44,
     .initial = "1GiB", .placeholder = "SIZE", .help = "the store's cap"},
    {.flag = "listen", .commands = AGENT, .variable = "RUNPROBE_LISTEN", .key = "listen",
     FIELD(ADDRESS, listen), .initial = "127.0.0.1:9464",
     .placeholder = "HOST:PORT", .help = "health and metrics"},
    {.flag = "window", .commands = AGENT | EXEC, .variable = "RUNPROBE_WINDOW", .key = "window",
     FIELD(DURATION, window_ns), .min = 100 * NS_PER_MS, .max = HOUR, .initial = "60s",
     .placeholder = "DURATION", .help = "the time that one span covers"},
    {.flag = "disable", .commands = AGENT | EXEC | CHECK, .variable = "RUNPROBE_DISABLE",
     .key = "signals", FIELD(SIGNALS, signal_enabled),
     .placeholder = "SIGNAL[,SIGNAL]", .help = "switch off dns, tcp, offcpu, block or process"},
    {.flag = "user-stacks", .commands = AGENT | EXEC, .variable = "RUNPROBE_USER_STACKS",
     .key = "user_stacks", FIELD(BOOL, user_stacks), .help = "add user-space stacks to slow waits"},
    {.flag = "name-foreign-neighbors", .commands = AGENT | EXEC,
     .variable = "RUNPROBE_NAME_FOREIGN_NEIGHBORS", .key = "name_foreign_neighbors",
     FIELD(BOOL, name_foreign_neighbors), .help = "name CPU holders from other namespaces too"},
    {.flag = "polyaxon-url", .commands = AGENT | EXEC | REPORT, .variable = "RUNPROBE_POLYAXON_URL",
     .key = "polyaxon_url", FIELD(URL, polyaxon_url), .max = 512,
     .placeholder = "URL", .help = "the base of links to runs"},
    {.flag = "format", .commands = CHECK | RUNS | REPORT, .variable = "RUNPROBE_FORMAT",
     FIELD(FORMAT, format), .initial = "text", .placeholder = "text|json", .help = "the output"},
    {.flag = "verbose", .commands = EVERY, .variable = "RUNPROBE_VERBOSE", .key = "verbose",
     FIELD(BOOL, verbose), .help = "log details, such as the verifier's output"},

    {.variable = "RUNPROBE_EVENTS_SLOW_DNS", .key = "events.slow_dns",
     FIELD(DURATION, slow_dns_ns), .min = NS_PER_US, .max = HOUR, .initial = "20ms"},
    {.variable = "RUNPROBE_EVENTS_SLOW_OFFCPU", .key = "events.slow_offcpu",
     FIELD(DURATION, slow_offcpu_ns), .min = NS_PER_US, .max = HOUR, .initial = "10ms"},
    {.variable = "RUNPROBE_EVENTS_SLOW_BLOCK", .key = "events.slow_block",
     FIELD(DURATION, slow_block_ns), .min = NS_PER_US, .max = HOUR, .initial = "10ms"},
    {.variable = "RUNPROBE_EVENTS_STUCK", .key = "events.stuck",
     FIELD(DURATION, stuck_ns), .min = 100 * NS_PER_MS, .max = 24 * HOUR, .initial = "30s"},
    {.variable = "RUNPROBE_LIMITS_SERIES", .key = "limits.series",
     FIELD(COUNT, max_series), .min = 1, .max = 1000000, .initial = "2000"},
    {.variable = "RUNPROBE_LIMITS_THREADS", .key = "limits.threads",
     FIELD(COUNT, max_threads), .min = 16, .max = 1048576, .initial = "24576"},
    {.variable = "RUNPROBE_LIMITS_CGROUPS", .key = "limits.cgroups",
     FIELD(COUNT, max_cgroups), .min = 4, .max = 65536, .initial = "2048"},
    {0},
};
/* clang-format on */

static_assert(ARRAY_SIZE(settings_table) <= SETTINGS_MAX, "raise SETTINGS_MAX");
