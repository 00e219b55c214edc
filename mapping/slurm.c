#include "mapping/slurm.h"

#include <limits.h>
#include <string.h>

#include "exporter/base/text.h"
#include "mapping/cgroup_path.h"
#include "mapping/platform_rules.h"
#include "mapping/run_id.h"

#define SCOPE "slurmstepd.scope/"
#define DIGITS "0123456789"

enum { MAX_JOB_DIGITS = 10, SLUID_LENGTH = 14, JOB_SIZE = 16 };

/* Where the scope's own name starts, or NULL. */
static const char *find_scope(const char *path)
{
    const char *start = strstr(path, SCOPE);
    struct cgroup_place pod;
    char above[PATH_MAX];

    if (!start || (start > path && start[-1] != '/' && start[-1] != '_'))
        return NULL;
    while (start > path && start[-1] != '/')
        start--;
    snprintf(above, sizeof(above), "%.*s", (int)(start - path), path);
    /* Containers and logged-in users name their own cgroups as they like. */
    return cgroup_path_parse(above, &pod) || strstr(above, "/user.slice/") ? NULL : start;
}

static bool read_job(const char *name, char job[JOB_SIZE])
{
    size_t length = strcspn(name, "/");

    if (text_starts_with(name, "job_")) {
        name += strlen("job_");
        length -= strlen("job_");
        if (length == 0 || length > MAX_JOB_DIGITS || strspn(name, DIGITS) != length)
            return false;
    } else if (length != SLUID_LENGTH || name[0] != 's' ||
               strspn(name + 1, DIGITS "ABCDEFGHJKMNPQRSTVWXYZ") != length - 1) {
        return false;
    }
    text_clean(job, JOB_SIZE, name, length);
    return true;
}

/* Nothing of this node goes into the id, so that all of a job's nodes arrive at the same one. */
static void name_run(const char *job, const char *cluster, struct run_identity *run)
{
    char id[2 * NAME_SIZE];

    snprintf(id, sizeof(id), "slurm-%.200s%s%s", cluster ?: "", cluster ? "-" : "", job);
    /* A SLUID holds a cluster and a time, so it never repeats. */
    TEXT_COPY(run->id, job[0] == 's' ? job : id);
    TEXT_COPY(run->name, job);
    TEXT_COPY(run->platform, SLURM_PLATFORM);
    TEXT_COPY(run->kind, "job");
}

/* The same after the agent restarts, and when Slurm makes the cgroup again for a later step. */
static void make_uid(const char *host, const char *scope, struct pod_identity *pod)
{
    char text[4 * NAME_SIZE];
    uint8_t hash[TRACE_ID_BYTES];

    snprintf(text, sizeof(text), "%s/%.253s/%.*s", pod->run.id, host, (int)strcspn(scope, "/"),
             scope);
    run_id_to_trace(text, hash);
    hex_encode(pod->uid, hash, sizeof(hash));
    memcpy(pod->cgroup_uid, pod->uid, sizeof(pod->uid));
}

static void read_step(const char *rest, struct pod_identity *pod)
{
    struct container_identity *step = &pod->containers[0];

    if (!text_starts_with(rest, "/step_"))
        return;
    text_clean(step->name, sizeof(step->name), rest + 1, strcspn(rest + 1, "/"));
    TEXT_COPY(step->id, step->name);
    /* That one holds the job's place on the node, and adopted logins. */
    step->role = strcmp(step->name, "step_extern") == 0 ? CONTAINER_SIDECAR : CONTAINER_MAIN;
    pod->container_count = 1;
}

bool slurm_identify(const char *path, const struct slurm_site *site, struct pod_identity *ret)
{
    const char *scope = find_scope(path), *directory = scope ? strchr(scope, '/') + 1 : NULL;
    char job[JOB_SIZE];

    if (!scope || !read_job(directory, job))
        return false;
    *ret = (struct pod_identity){.workload_class = "training", .run.index = -1, .exit_code = -1};
    name_run(job, site->cluster, &ret->run);
    make_uid(site->host, scope, ret);
    read_step(strchrnul(directory, '/'), ret);
    return true;
}
