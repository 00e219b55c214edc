#include "exporter/probe/contention.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>

#include "exporter/probe/kernel_support.h"
#include "exporter/probe/loader.h"

#include "bpf/contention.skel.h"

enum { RING_SIZE = 64 * 1024 };

struct contention {
    struct loader loader;
    contention_handler handler;
    void *context;
};

static int on_record(void *context, void *record, size_t size)
{
    const struct contention *contention = context;

    if (size >= sizeof(struct contention_event))
        contention->handler(contention->context, record);
    return 0;
}

static int check_kernel(struct error *error)
{
    static const struct kernel_need needs[] = {
        {"bpf_func_id", "BPF_FUNC_task_pt_regs", FIX_NEWER_KERNEL},
        {"sched_info", "last_queued", "use a kernel built with CONFIG_TASK_DELAY_ACCT=y"},
        {"cfs_rq", "throttled_clock_pelt_time",
         "use an up-to-date kernel built with CONFIG_CFS_BANDWIDTH=y"},
        {0},
    };
    struct btf *btf = NULL;
    int result = kernel_btf_load(&btf, error) ?: kernel_check_needs(btf, needs, error);

    btf__free(btf);
    return result;
}

int contention_start(const char *root, uint64_t least_target_ns, contention_handler handler,
                     void *context, struct contention **ret_contention, struct error *error)
{
    AUTO(contention_free) struct contention *contention = calloc(1, sizeof(*contention));

    if (!contention || !LOADER_OPEN(&contention->loader, contention))
        return error_no_memory(error);
    contention->handler = handler;
    contention->context = context;
    contention->loader.config->slow_ns = least_target_ns;
    loader_size_map(&contention->loader, "events", RING_SIZE);
    int result = check_kernel(error)
                     ?: loader_load(&contention->loader, root, on_record, contention, error)
                     ?: loader_attach_all(&contention->loader, error);
    if (result == 0)
        *ret_contention = TAKE(contention);
    return result;
}

void contention_free(struct contention *contention)
{
    if (contention)
        loader_done(&contention->loader);
    free(contention);
}

static int workloads_fd(const struct contention *contention)
{
    return bpf_map__fd(loader_map(&contention->loader, "workloads"));
}

int contention_add(struct contention *contention, uint64_t cgroup, uint64_t target_ns)
{
    return bpf_map_update_elem(workloads_fd(contention), &cgroup,
                               &(struct contender){.target_ns = target_ns}, BPF_ANY);
}

void contention_remove(struct contention *contention, uint64_t cgroup)
{
    bpf_map_delete_elem(workloads_fd(contention), &cgroup);
}

int contention_fd(const struct contention *contention)
{
    return ring_buffer__epoll_fd(contention->loader.ring);
}

void contention_read(struct contention *contention)
{
    ring_buffer__consume(contention->loader.ring);
}

uint64_t contention_lost(const struct contention *contention)
{
    return contention->loader.losses[LOSS_RING_FULL];
}
