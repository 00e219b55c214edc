/* Slurm's jobs, known by their cgroups alone. A job's part on one node stands in for a pod. */
#pragma once

#include "mapping/identity.h"

struct slurm_site {
    const char *cluster; /* may be NULL */
    const char *host;
};

/*
 * True for .../[NODE_]slurmstepd.scope/JOB[/step_STEP/...] outside every pod, where JOB is job_ID
 * or a SLUID. The step, if there is one, is `ret`'s one container.
 */
bool slurm_identify(const char *path, const struct slurm_site *site, struct pod_identity *ret);
