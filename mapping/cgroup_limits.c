#include "mapping/cgroup_limits.h"

#include <fcntl.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/base/file.h"

#define CACHED_NS (100 * NS_PER_MS)
/* cgroup v1 writes "no limit" as the largest multiple of a page. */
#define V1_UNLIMITED (UINT64_C(1) << 62)

static double read_number(int dir_fd, const char *name, double *ret_second)
{
    char text[64], *end;

    if (file_read_at(dir_fd, name, text, sizeof(text)) < 0)
        return 0;
    double first = strtod(text, &end); /* "max" gives 0 */
    if (ret_second)
        *ret_second = strtod(end, NULL);
    return first > 0 && first < (double)V1_UNLIMITED ? first : 0;
}

static double tighter(double a, double b)
{
    return a > 0 && (b <= 0 || a < b) ? a : b;
}

static uint64_t count_cpus(int dir_fd, const char *name)
{
    char text[4096];
    uint64_t count = 0;

    if (file_read_at(dir_fd, name, text, sizeof(text)) < 0)
        return 0;
    for (char *at = text; *at >= '0' && *at <= '9'; at += *at == ',') {
        uint64_t first = strtoull(at, &at, 10);
        count += *at == '-' ? strtoull(at + 1, &at, 10) - first + 1 : 1;
    }
    return count;
}

static void read_v2(int dir_fd, struct resource_limits *limits)
{
    double period = 0, quota = read_number(dir_fd, "cpu.max", &period);

    limits->cpu_cores = tighter(limits->cpu_cores, period > 0 ? quota / period : 0);
    limits->cpus = limits->cpus ?: count_cpus(dir_fd, "cpuset.cpus.effective");
    limits->memory_bytes =
        tighter((double)limits->memory_bytes, read_number(dir_fd, "memory.max", NULL));
    limits->memory_high_bytes =
        tighter((double)limits->memory_high_bytes, read_number(dir_fd, "memory.high", NULL));
}

static void read_v1_cpu(int dir_fd, struct resource_limits *limits)
{
    double quota = read_number(dir_fd, "cpu.cfs_quota_us", NULL);
    double period = quota > 0 ? read_number(dir_fd, "cpu.cfs_period_us", NULL) : 0;

    limits->cpu_cores = tighter(limits->cpu_cores, period > 0 ? quota / period : 0);
}

static void read_v1_cpuset(int dir_fd, struct resource_limits *limits)
{
    limits->cpus = limits->cpus ?: count_cpus(dir_fd, "cpuset.effective_cpus");
}

static void read_v1_memory(int dir_fd, struct resource_limits *limits)
{
    limits->memory_bytes =
        tighter((double)limits->memory_bytes, read_number(dir_fd, "memory.limit_in_bytes", NULL));
}

/*
 * Visits those of `relative` and its ancestors that exist under the first `mount_length` bytes,
 * as long as they have `shortest` bytes.
 */
static void read_upward(const char *mount, size_t mount_length, const char *relative,
                        size_t shortest, void (*read_one)(int, struct resource_limits *),
                        struct resource_limits *limits)
{
    char path[2 * PATH_MAX];

    snprintf(path, sizeof(path), "%.*s%s/", (int)mount_length, mount, relative);
    for (char *slash; (slash = strrchr(path + mount_length + shortest, '/'));) {
        *slash = '\0';
        AUTO(close) int dir_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (dir_fd >= 0)
            read_one(dir_fd, limits);
    }
}

static struct resource_limits read_hierarchies(const struct cgroup_mounts *mounts,
                                               const char *relative, size_t shortest,
                                               bool v1_of_self)
{
    static void (*const v1_readers[V1_CONTROLLERS])(int, struct resource_limits *) = {
        read_v1_cpu, read_v1_cpuset, read_v1_memory};
    struct resource_limits found = {.known = true};
    char own[PATH_MAX];

    /* A controller is in one hierarchy at most. */
    if (!mounts->v1[V1_CPU][0] || !mounts->v1[V1_CPUSET][0] || !mounts->v1[V1_MEMORY][0])
        read_upward(mounts->root, mounts->mount_length, relative, shortest, read_v2, &found);
    for (int i = 0; i < V1_CONTROLLERS; i++)
        if (mounts->v1[i][0] &&
            (!v1_of_self || cgroup_of_process(0, v1_controller_names[i], own) == 0))
            read_upward(mounts->v1[i], strlen(mounts->v1[i]), v1_of_self ? own : relative, shortest,
                        v1_readers[i], &found);
    return found;
}

void cgroup_limits_read(const struct cgroup_mounts *mounts, const char *path, bool v1_of_self,
                        struct resource_limits *limits)
{
    struct resource_limits found =
        read_hierarchies(mounts, path + mounts->mount_length, 0, v1_of_self);

    if (access(path, F_OK) == 0)
        *limits = found;
}

static const struct resource_limits *shared_limits(const struct cgroup_mounts *mounts,
                                                   const char *relative, size_t length,
                                                   struct limits_cache *cache)
{
    uint64_t now_ns = clock_monotonic_ns();
    struct shared_limits *entry;

    for (entry = cache->entries; entry < cache->entries + ARRAY_SIZE(cache->entries); entry++)
        if (now_ns - entry->read_ns < CACHED_NS &&
            strncmp(entry->relative, relative, length) == 0 && !entry->relative[length])
            return &entry->limits;
    entry = &cache->entries[cache->next++ % ARRAY_SIZE(cache->entries)];
    snprintf(entry->relative, sizeof(entry->relative), "%.*s", (int)length, relative);
    entry->read_ns = now_ns;
    entry->limits = read_hierarchies(mounts, entry->relative, 0, false);
    return &entry->limits;
}

static size_t parent_length(const char *path, size_t length)
{
    const char *slash = memrchr(path, '/', length);

    return slash ? (size_t)(slash - path) : 0;
}

void cgroup_limits_read_cached(const struct cgroup_mounts *mounts, const char *path,
                               struct limits_cache *cache, struct resource_limits *limits)
{
    const char *relative = path + mounts->mount_length;
    size_t shared_length = parent_length(relative, parent_length(relative, strlen(relative)));
    struct resource_limits own = read_hierarchies(mounts, relative, shared_length + 1, false);
    const struct resource_limits *shared = shared_limits(mounts, relative, shared_length, cache);

    own.cpu_cores = tighter(own.cpu_cores, shared->cpu_cores);
    own.cpus = own.cpus ?: shared->cpus;
    own.memory_bytes = tighter((double)own.memory_bytes, (double)shared->memory_bytes);
    own.memory_high_bytes =
        tighter((double)own.memory_high_bytes, (double)shared->memory_high_bytes);
    if (access(path, F_OK) == 0)
        *limits = own;
}
