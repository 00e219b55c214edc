#include "exporter/exec/launcher.h"

#include <string.h>

#include "exporter/base/log.h"
#include "exporter/base/text.h"
#include "mapping/pod_fields.h"
#include "mapping/traceparent.h"

/* The innermost first. A size is no count of replicas: one `exec` may hold several ranks. */
static const struct {
    const char *rank, *size;
} launchers[] = {
    {"RANK", "WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
};

bool launcher_sets(const char *variable)
{
    for (size_t i = 0; i < ARRAY_SIZE(launchers); i++)
        if (strcmp(variable, launchers[i].rank) == 0 || strcmp(variable, launchers[i].size) == 0)
            return true;
    return strcmp(variable, "TRACEPARENT") == 0;
}

void launcher_describe(bool run_is_named, struct pod_identity *pod)
{
    const char *traceparent = getenv("TRACEPARENT") ?: "";

    if (traceparent_is_valid(traceparent))
        TEXT_COPY(pod->traceparent, traceparent);
    else if (traceparent[0])
        log_warn("TRACEPARENT is ignored: it is not 00-<trace id>-<span id>-<flags>, in "
                 "lower-case hex");
    pod->run.index = -1;
    for (size_t i = 0; run_is_named && pod->run.index < 0 && i < ARRAY_SIZE(launchers); i++)
        if (field_number(getenv(launchers[i].size) ?: "") > 1)
            pod->run.index = field_number(getenv(launchers[i].rank) ?: "");
}
