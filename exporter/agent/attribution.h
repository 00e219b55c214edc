/* Says whose a cgroup is: joins the cgroup tree, the pods and the ledger for the probes. */
#pragma once

#include <sys/utsname.h>

#include "exporter/config/settings.h"
#include "exporter/probe/cgroup_notices.h"
#include "exporter/probe/sink.h"
#include "exporter/record/ledger.h"
#include "mapping/cgroup_limits.h"
#include "mapping/cgroup_tree.h"
#include "mapping/pod_table.h"

enum { NODES_PER_CGROUP = 8 }; /* the tree also holds ancestors, and cgroups that are gone */

/* The caller sets the members down to `ledger`. */
struct attribution {
    const struct cgroup_mounts *mounts;
    const struct pod_table *pods;        /* NULL outside Kubernetes */
    const struct pod_identity *only_pod; /* for exec: all under the root is this one */
    bool name_foreign_neighbors;
    const struct settings *settings; /* optional: without it, no Slurm job is found */
    struct ledger *ledger;

    struct cgroup_tree *tree;
    struct utsname system;
    struct slurm_site slurm;
    struct pod_table *jobs; /* Slurm's; NULL when they are not looked for */
    struct cgroup_notices *notices;
    uint64_t notices_lost_at_scan;
    uint64_t removals;                /* since the caller last zeroed it */
    bool a_pod_emptied, has_newcomer; /* likewise */
    struct limits_cache limits;
};

int attribution_start(struct attribution *attribution, size_t max_cgroups, struct error *error);
void attribution_done(struct attribution *attribution);
/* Takes in the kernel's notices, and rescans the tree if any were lost. */
void attribution_update(struct attribution *attribution);

struct probe_sink attribution_sink(struct attribution *attribution);
struct ledger_sources attribution_sources(struct attribution *attribution);
