#include "bpf/syscalls.h"

#include "exporter/model/syscall_names.h"
#include "exporter/probe/tallies.h"

#include "bpf/syscalls.skel.h"

static int open_syscalls(struct probe *probe, const struct btf *btf)
{
    struct syscalls_bpf *skeleton = LOADER_OPEN(&probe->loader, syscalls);

    (void)btf;
    for (const char *const *name = probe->options->syscalls; skeleton && *name; name++)
        skeleton->rodata->syscalls_config.is_chosen[syscall_number(*name) % SYSCALL_NUMBERS] = true;
    return skeleton ? 0 : -ENOMEM;
}

static void on_tally(struct probe *probe, const struct tally_key *key, const struct tally *growth,
                     struct measures *measures)
{
    struct histogram histogram = {HISTOGRAM_SYSCALL, syscall_name((int)key->kind),
                                  .sum_ns = growth->values[0]};
    char error[64];

    (void)probe;
    for (int i = 0; key->detail && i < DURATION_BUCKETS; i++)
        histogram.amount += growth->buckets[i];
    uint64_t calls = tally_add_histogram(growth, histogram, measures);
    measures_add_row(measures, BREAKDOWN_SYSCALLS, histogram.label, NULL,
                     (uint64_t[ROW_COLUMNS]){calls, histogram.amount, histogram.sum_ns});
    if (!key->detail)
        return;
    /* The kernel's own, from 512, stand for a call that a signal interrupted. */
    snprintf(error, sizeof(error), "%s %s", histogram.label,
             strerrorname_np((int)key->detail)
                 ?: key->detail >= 512 ? "ERESTART"
                                       : "EUNKNOWN");
    measures_add_row(measures, BREAKDOWN_SYSCALL_ERRORS, error, NULL,
                     (uint64_t[ROW_COLUMNS]){calls});
}

const struct probe_type syscalls_probe = {
    .needs =
        (const struct kernel_need[]){
            {"task_struct", "bpf_storage", FIX_NEWER_KERNEL},
            {"btf_trace_sys_enter", NULL, "use a kernel built with CONFIG_FTRACE_SYSCALLS=y"},
            {0},
        },
    .ring_size = 4096,
    .tallies_per_cgroup = 16,
    .open = open_syscalls,
    .on_tally = on_tally,
};
