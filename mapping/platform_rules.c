#include "mapping/platform_rules.h"

#include <string.h>

#include "exporter/base/cleanup.h"

#define POLYAXON "operation.polyaxon.com/"
#define KUBEFLOW "training.kubeflow.org/"
#define JOBSET "jobset.sigs.k8s.io/"
#define ARGO "workflows.argoproj.io/"
#define BATCH "batch.kubernetes.io/"

/* A platform comes before those that it is built on. */
static const struct platform_rule rows[] = {
    {
        .platform = "polyaxon",
        .match = {"app.kubernetes.io/managed-by=polyaxon"},
        /* A notifier has the uuid of the run that it reports on; a cleaner may have the agent's. */
        .ignore = {POLYAXON "kind=notifier", POLYAXON "kind=cleaner",
                   "app.kubernetes.io/component=polyaxon-notifiers",
                   "app.kubernetes.io/component=polyaxon-cleaners",
                   "app.kubernetes.io/part-of=polyaxon-core"},
        .id = {POLYAXON "uuid", "app.kubernetes.io/instance"},
        .id_is_uuid = true,
        .name = {POLYAXON "name"},
        .no_name = "null",
        .project = {POLYAXON "project"},
        .owner = {POLYAXON "owner"},
        .kind = {POLYAXON "kind"},
        .classes = {{"service", "service"}, {"tuner", "tuning"}},
    },
    {
        .platform = "kubeflow",
        .match = {KUBEFLOW "job-name", KUBEFLOW "replica-type", KUBEFLOW "job-role"},
        .id = {OWNER_UID},
        /* An MPIJob's launcher is owned by a Job, and must not take the workers' name. */
        .name = {OWNER_NAME},
        .kind = {OWNER_KIND},
        .role = {KUBEFLOW "replica-type", KUBEFLOW "job-role"},
        .index = {KUBEFLOW "replica-index"},
    },
    {
        .platform = "jobset",
        .match = {JOBSET "replicatedjob-name"},
        .apart = {JOBSET "replicatedjob-name=dataset-initializer",
                  JOBSET "replicatedjob-name=model-initializer"},
        .id = {JOBSET "jobset-uid"},
        .name = {JOBSET "jobset-name"},
        .role = {JOBSET "replicatedjob-name"},
        .index = {BATCH "job-completion-index"},
        .group = JOBSET "job-index",
        .group_count = JOBSET "replicatedjob-replicas",
    },
    {
        .platform = "kuberay",
        .match = {"ray.io/node-type"},
        .apart = {"ray.io/serve"},
        .id = {OWNER_UID},
        .name = {"ray.io/cluster"},
        .kind = {OWNER_KIND},
        .role = {"ray.io/group", "ray.io/node-type"},
    },
    {
        .platform = "volcano",
        .match = {"volcano.sh/job-name"},
        .id = {OWNER_UID},
        .name = {"volcano.sh/job-name"},
        .kind = {OWNER_KIND},
        .role = {"volcano.sh/task-spec"},
        .index = {"volcano.sh/task-index"},
    },
    {
        .platform = "kubeflow-pipelines",
        .ignore = {ARGO "component"},
        .apart = {ARGO "workflow"},
        .id = {"pipeline/runid"},
        .name = {ARGO "workflow"},
        .kind = {OWNER_KIND},
        .role = {ARGO "node-name"},
        .workload_class = "pipeline",
    },
    {
        .platform = "argo",
        .match = {ARGO "workflow"},
        .ignore = {ARGO "component"},
        .apart = {ARGO "workflow"},
        .id = {OWNER_UID},
        .name = {ARGO "workflow"},
        .kind = {OWNER_KIND},
        .role = {ARGO "node-name"},
        .workload_class = "pipeline",
    },
    /* Its pods have no uid in common. */
    {.platform = "dask", .role = {"dask.org/component"}},
    {
        .platform = "batch",
        .match = {BATCH "controller-uid", "controller-uid", BATCH "job-completion-index"},
        .id = {BATCH "controller-uid", "controller-uid"},
        .name = {BATCH "job-name", "job-name"},
        .kind = {OWNER_KIND},
        .index = {BATCH "job-completion-index"},
        .workload_class = "batch",
        .helper_variable = "RAY_JOB_SUBMISSION_ID",
    },
    /* It has no pods: see slurm.h. */
    {.platform = SLURM_PLATFORM},
};

const struct platform_rules built_in_platforms = {rows, ARRAY_SIZE(rows)};

const struct platform_rule *platform_rules_find(const struct platform_rules *rules,
                                                const char *platform)
{
    rules = rules ?: &built_in_platforms;
    for (size_t i = 0; i < rules->count; i++)
        if (strcmp(rules->rows[i].platform, platform) == 0)
            return &rules->rows[i];
    return NULL;
}
