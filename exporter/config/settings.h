/* Every setting, as plain values. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "exporter/base/arena.h"
#include "exporter/base/error.h"
#include "exporter/config/moment.h"
#include "exporter/model/resource.h"
#include "exporter/model/signal.h"

enum output_format { FORMAT_TEXT, FORMAT_JSON, FORMAT_HTML, FORMAT_PPROF, FORMAT_FOLDED };

/* Strings are NULL when unset. */
struct settings {
    const char *config;
    const char *kubeconfig, *node_name, *cluster_name;
    const char *cgroup_root;
    const char *store;
    uint64_t store_max_bytes; /* 0 leaves the store's own */
    const char *listen;
    uint64_t window_ns;
    const char *run_id, *run_name;
    const char *polyaxon_url;
    enum output_format format;
    bool verbose, private_metrics, serve_anonymous;

    bool signal_enabled[SIGNAL_COUNT];
    uint64_t slow_dns_ns, slow_offcpu_ns, slow_block_ns, stuck_ns;
    bool user_stacks, name_foreign_neighbors;
    bool collect_dns_names, collect_addresses, collect_stacks, collect_paths;
    const char *const *syscalls; /* NULL-terminated, or NULL */
    bool stay_up, config_only;
    uint64_t replay_rate;
    const struct platform_rules *platforms;
    const struct phase_rules *phase_rules;
    const struct label_keys *labels;
    const struct balance_policy *balance;
    uint64_t max_series, max_threads, max_cgroups, sampling_percent;
    uint64_t trace_head_ns, digest_events;

    /* For a command that reads runs, at most one of `store`, `jaeger_url` and `tempo_url` is set.
     */
    const char *jaeger_url, *tempo_url, *jaeger_ui_url;
    const char *source_token, *source_token_file, *ca_file, *cert_file, *key_file;
    const char *const *headers, *const *namespaces; /* NULL-terminated, or NULL */
    struct moment from, to;
    const char *compare;
    uint64_t limit;
    const char *serve_listen; /* for serve, `listen` is the same */
    const char *serve_token_file;
    const char *polyaxon_token, *polyaxon_token_file, *polyaxon_ca_file;
    bool dry_run, upload_html;
    uint64_t wait_ns;

    const char *protect_cgroup, *yield_cgroup, *state_dir;
    const char *balance_listen;                    /* for balance, `listen` is the same */
    uint64_t target_ns, hold_ns, floor_millicores; /* 0 leaves the policy's */
    uint64_t floor_bytes[RATIONS];                 /* likewise */
    unsigned resources;
    bool apply, restore, guard;

    char **arguments; /* as given, from the command's name on */
    int argument_count;
    char **operands; /* what follows the flags; NULL-terminated */
    int operand_count;
    struct arena arena;
};

/* Returns the process's exit status. */
typedef int command_main(const struct settings *settings);

enum command_id {
    COMMAND_AGENT,
    COMMAND_EXEC,
    COMMAND_CHECK,
    COMMAND_RUNS,
    COMMAND_REPORT,
    COMMAND_SEND,
    COMMAND_PUBLISH,
    COMMAND_SERVE,
    COMMAND_BALANCE,
};
