/* Any path: the prefixes that the parser names must resolve to the same place. */
#include <assert.h>
#include <string.h>

#include "exporter/base/cleanup.h"
#include "mapping/cgroup_path.h"
#include "mapping/slurm.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* No cgroup that a job makes below itself can be another job's. */
static void check_job(const char *path)
{
    const struct slurm_site site = {"cluster", "host"};
    AUTO(free) char *child = NULL;
    struct pod_identity job, again;

    if (!slurm_identify(path, &site, &job))
        return;
    if (asprintf(&child, "%s/slurmstepd.scope/job_1", path) < 0)
        abort();
    assert(job.run.id[0] && slurm_identify(child, &site, &again));
    assert(strcmp(job.run.id, again.run.id) == 0 && strcmp(job.uid, again.uid) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(free) char *path = strndup((const char *)data, size);
    struct cgroup_place place, again;

    check_job(path);
    if (!cgroup_path_parse(path, &place))
        return 0;
    assert(place.pod_length <= strlen(path) && place.container_length <= strlen(path));
    if (place.container_length) {
        path[place.container_length] = '\0';
        assert(cgroup_path_parse(path, &again));
        assert(strcmp(place.container_id, again.container_id) == 0);
    }
    if (place.pod_length) {
        path[place.pod_length] = '\0';
        assert(cgroup_path_parse(path, &again) && !again.container_id[0]);
        assert(strcmp(place.pod_uid, again.pod_uid) == 0);
    }
    return 0;
}
