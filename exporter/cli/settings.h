/* Every setting, from its default, the config file, the environment and the flags, in that order.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "exporter/base/arena.h"
#include "exporter/base/error.h"
#include "exporter/model/signal.h"

enum output_format { FORMAT_TEXT, FORMAT_JSON };

/* Strings are NULL when unset. */
struct settings {
    const char *config;
    const char *kubeconfig, *node_name, *cluster_name;
    const char *cgroup_root;
    const char *store;
    uint64_t store_max_bytes;
    const char *listen;
    uint64_t window_ns;
    const char *run_id;
    const char *polyaxon_url;
    enum output_format format;
    bool verbose;

    bool signal_enabled[SIGNAL_COUNT];
    uint64_t slow_dns_ns, slow_offcpu_ns, slow_block_ns, stuck_ns;
    bool user_stacks, name_foreign_neighbors;
    uint64_t max_series, max_threads, max_cgroups;

    char **operands; /* what follows the flags; NULL-terminated */
    int operand_count;
    struct arena arena;
};

enum command_id { COMMAND_AGENT, COMMAND_EXEC, COMMAND_CHECK, COMMAND_RUNS, COMMAND_REPORT };

/*
 * `argv[0]` is the command's name. Returns 0, 1 if --help was given, -EINVAL for wrong usage, or
 * another error for a config file that cannot be used. Call settings_done() in every case.
 */
int settings_load(enum command_id command, int argc, char **argv, struct settings *settings,
                  struct error *error);
void settings_done(struct settings *settings);

/* The command's flags, with their defaults, for --help. */
void settings_print_flags(enum command_id command, FILE *out);
