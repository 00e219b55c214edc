#include "exporter/probe/loader.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "exporter/base/log.h"
#include "exporter/probe/kernel_support.h"
#include "exporter/probe/map_memory.h"

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
    return level != LIBBPF_DEBUG && log_enabled(LOG_LEVEL_DEBUG)
               ? vfprintf(stderr, format, arguments)
               : 0;
}

void loader_route_libbpf_log(void)
{
    libbpf_set_print(print_libbpf);
}

struct bpf_map *loader_map(const struct loader *loader, const char *name)
{
    return bpf_object__find_map_by_name(*loader->generic->obj, name);
}

void loader_size_map(struct loader *loader, const char *name, uint32_t entries)
{
    bpf_map__set_max_entries(loader_map(loader, name), entries ?: 1);
}

static int explain_load_failure(int code, struct error *error)
{
    if (seccomp_denies_bpf())
        return error_set(error, -EPERM,
                         "a seccomp filter denies bpf(), as the default profile of CRI-O up to "
                         "1.30 does; use one that allows it, or none (in the chart, "
                         "privileges.seccompProfile.type=Unconfined)");
    if (code == -EPERM)
        return error_set(error, code,
                         "the kernel does not permit loading the probe; look for a user namespace, "
                         "an LSM policy that denies bpf(), or kernel lockdown");
    if (code == -ENOMEM)
        return error_set(error, code,
                         "no memory for the probe's maps; raise the memory limit, or lower "
                         "limits.threads and limits.cgroups");
    return error_set(error, code,
                     "the kernel refused the probe (%s); --verbose shows the verifier's log",
                     strerror(-code));
}

int loader_load(struct loader *loader, const char *root, ring_buffer_sample_fn on_record,
                void *context, struct error *error)
{
    struct stat status;

    loader->root_fd = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (loader->root_fd < 0 || fstat(loader->root_fd, &status) < 0)
        return error_set(error, -errno, "cannot open the cgroup %s: %s", root, strerror(errno));
    loader->config->root_cgroup = status.st_ino;
    maps_allow_for_cpus(*loader->generic->obj);
    int result = bpf_object__load_skeleton(loader->generic);
    if (result < 0)
        return explain_load_failure(result, error);
    loader->ring =
        ring_buffer__new(bpf_map__fd(loader_map(loader, "events")), on_record, context, NULL);
    return loader->ring ? 0 : explain_load_failure(-errno, error);
}

int loader_add_ring(struct loader *loader, const char *name, ring_buffer_sample_fn on_record,
                    void *context)
{
    return ring_buffer__add(loader->ring, bpf_map__fd(loader_map(loader, name)), on_record,
                            context);
}

int loader_attach(struct loader *loader, const struct bpf_program *program, struct error *error)
{
    /* A link shares a cgroup's hook with other programs, and goes when this process does. */
    bool on_cgroup = bpf_program__type(program) != BPF_PROG_TYPE_TRACING;
    struct bpf_link *link = on_cgroup ? bpf_program__attach_cgroup(program, loader->root_fd)
                                      : bpf_program__attach(program);

    if (!link)
        return error_set(error, -errno, "cannot attach to %s: %s%s",
                         bpf_program__section_name(program), strerror(errno),
                         on_cgroup && errno == EPERM
                             ? "; `bpftool cgroup tree` shows whether a program holds it alone"
                             : "");
    loader->links[loader->link_count++] = link;
    return 0;
}

int loader_attach_all(struct loader *loader, struct error *error)
{
    struct bpf_program *program;

    bpf_object__for_each_program (program, *loader->generic->obj) {
        if (bpf_program__type(program) == BPF_PROG_TYPE_RAW_TRACEPOINT ||
            !bpf_program__autoload(program) || !bpf_program__autoattach(program))
            continue;
        int result = loader_attach(loader, program, error);
        if (result < 0)
            return result;
    }
    return 0;
}

void loader_detach(struct loader *loader)
{
    while (loader->link_count)
        bpf_link__destroy(loader->links[--loader->link_count]);
}

int loader_run(const struct bpf_program *program, uint64_t argument)
{
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &argument, .ctx_size_in = sizeof(argument));
    int result = bpf_prog_test_run_opts(bpf_program__fd(program), &run);

    return result < 0 ? result : (int)run.retval;
}

uint64_t loader_missed_runs(const struct loader *loader)
{
    struct bpf_program *program;
    uint64_t missed = 0;

    bpf_object__for_each_program (program, *loader->generic->obj) {
        struct bpf_prog_info info = {0};
        __u32 size = sizeof(info);
        if (bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size) == 0)
            missed += info.recursion_misses;
    }
    return missed;
}

uint64_t loader_kernel_memory(const struct loader *loader, unsigned cpus)
{
    return maps_memory(*loader->generic->obj, cpus);
}

void loader_done(struct loader *loader)
{
    if (!loader->skeleton)
        return;
    loader_detach(loader);
    ring_buffer__free(loader->ring);
    bpf_object__destroy_skeleton(loader->generic);
    free(loader->skeleton);
    if (loader->root_fd >= 0)
        close(loader->root_fd);
    *loader = (struct loader){0};
}
