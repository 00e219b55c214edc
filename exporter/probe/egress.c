#include "exporter/probe/egress.h"

#include <bpf/bpf.h>
#include <linux/capability.h>

#include "exporter/probe/kernel_support.h"
#include "exporter/probe/loader.h"

#include "bpf/egress.skel.h"

struct egress {
    struct loader loader;
    int workloads_fd, paces_fd;
};

int egress_start(const char *root, bool paces, struct egress **ret_egress, struct error *error)
{
    AUTO(egress_free) struct egress *egress = calloc(1, sizeof(*egress));
    struct egress_bpf *skeleton = egress ? LOADER_OPEN(&egress->loader, egress) : NULL;

    if (!skeleton)
        return error_no_memory(error);
    bpf_program__set_autoload(skeleton->progs.rp_pace, paces);
    bpf_program__set_autoload(skeleton->progs.rp_pace_older, paces);
    int result = require_capability(CAP_NET_ADMIN, error)
                     ?: loader_load(&egress->loader, root, NULL, NULL, error)
                     ?: loader_attach_all(&egress->loader, error);
    egress->workloads_fd = bpf_map__fd(skeleton->maps.workloads);
    egress->paces_fd = bpf_map__fd(skeleton->maps.paces);
    if (result == 0)
        *ret_egress = TAKE(egress);
    return result;
}

void egress_free(struct egress *egress)
{
    if (egress)
        loader_done(&egress->loader);
    free(egress);
}

int egress_add(struct egress *egress, uint64_t cgroup, bool yields)
{
    return bpf_map_update_elem(egress->workloads_fd, &cgroup, &(struct sender){.yields = yields},
                               BPF_ANY);
}

void egress_remove(struct egress *egress, uint64_t cgroup)
{
    bpf_map_delete_elem(egress->workloads_fd, &cgroup);
    bpf_map_delete_elem(egress->paces_fd, &cgroup);
}

struct sender egress_read(const struct egress *egress, uint64_t cgroup)
{
    struct sender sender = {0};

    bpf_map_lookup_elem(egress->workloads_fd, &cgroup, &sender);
    return sender;
}

int egress_set_pace(struct egress *egress, uint64_t cgroup, uint64_t bytes_per_s)
{
    return bpf_map_update_elem(egress->paces_fd, &cgroup,
                               &(struct pace){.bytes_per_s = bytes_per_s}, BPF_ANY);
}
