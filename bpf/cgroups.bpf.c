/*
 * Tells user space of each cgroup under the root as it is made, filled, emptied and removed, so
 * that one which lives for a moment still has a name when its totals are read.
 */
#include "bpf/cgroups.h"
#include "bpf/base.bpf.h"

static __always_inline int notify(struct cgroup *cgroup, enum cgroup_change change)
{
    if (cgroup->root->hierarchy_id != 0 || !watched_id(cgroup))
        return 0;
    struct cgroup_notice notice = {cgroup->kn->id, cgroup->self.parent->cgroup->kn->id,
                                   bpf_ktime_get_ns(), change, ""};
    __u64 size = __builtin_offsetof(struct cgroup_notice, name) + 1;

    if (change == CGROUP_CREATED) {
        bpf_probe_read_kernel_str(notice.name, sizeof(notice.name), cgroup->kn->name);
        size = sizeof(notice);
    }
    if (bpf_ringbuf_output(&events, &notice, size, 0))
        count_loss(LOSS_RING_FULL);
    return 0;
}

SEC("tp_btf/cgroup_mkdir")
int rp_cg_created(__u64 *ctx)
{
    return notify((struct cgroup *)ctx[0], CGROUP_CREATED);
}

SEC("tp_btf/cgroup_rmdir")
int rp_cg_removed(__u64 *ctx)
{
    return notify((struct cgroup *)ctx[0], CGROUP_REMOVED);
}

SEC("tp_btf/cgroup_notify_populated")
int rp_cg_populated(__u64 *ctx)
{
    return notify((struct cgroup *)ctx[0], (int)ctx[2] ? CGROUP_POPULATED : CGROUP_EMPTIED);
}
