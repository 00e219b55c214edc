#include "exporter/probe/kernel_support.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

int kernel_btf_load(struct btf **ret_btf, struct error *error)
{
    if (access(KERNEL_BTF, R_OK) < 0)
        return error_set(error, -ENOTSUP,
                         "the kernel has no BTF (" KERNEL_BTF ": %s); use a kernel built with "
                         "CONFIG_DEBUG_INFO_BTF=y, as distributions' are",
                         strerror(errno));
    if (!ret_btf)
        return 0;
    struct btf *btf = btf__parse_raw(KERNEL_BTF);
    if (!btf)
        return error_set(error, -ENOTSUP,
                         "cannot read the kernel's BTF (%s); build runprobe with a newer libbpf",
                         strerror(errno));
    *ret_btf = btf;
    return 0;
}

static bool has_member(const struct btf *btf, const struct btf_type *type, const char *name)
{
    for (int i = 0; btf_is_enum(type) && i < btf_vlen(type); i++)
        if (strcmp(btf__name_by_offset(btf, btf_enum(type)[i].name_off), name) == 0)
            return true;
    for (int i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
        const struct btf_member *member = &btf_members(type)[i];
        if (member->name_off ? strcmp(btf__name_by_offset(btf, member->name_off), name) == 0
                             : has_member(btf, btf__type_by_id(btf, member->type), name))
            return true;
    }
    return false;
}

int kernel_has(const struct btf *btf, const char *type, const char *member)
{
    static const int kinds[] = {BTF_KIND_STRUCT, BTF_KIND_ENUM, BTF_KIND_TYPEDEF, BTF_KIND_FUNC};

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        int id = btf__find_by_name_kind(btf, type, kinds[i]);
        if (id > 0)
            return !member || has_member(btf, btf__type_by_id(btf, id), member);
    }
    return false;
}

int kernel_check_needs(const struct btf *btf, const struct kernel_need *needs, struct error *error)
{
    for (const struct kernel_need *need = needs; need->type; need++)
        if (!kernel_has(btf, need->type, need->member))
            return error_set(error, -ENOTSUP, "this kernel lacks %s%s%s; %s", need->type,
                             need->member ? "." : "", need->member ?: "", need->fix);
    return 0;
}

int kernel_tracepoint_arguments(const struct btf *btf, const char *name)
{
    char type_name[96];

    snprintf(type_name, sizeof(type_name), "btf_trace_%s", name);
    int id = btf__find_by_name_kind(btf, type_name, BTF_KIND_TYPEDEF);
    if (id < 0)
        return -1;
    const struct btf_type *pointer = btf__type_by_id(btf, btf__type_by_id(btf, id)->type);
    return btf_vlen(btf__type_by_id(btf, pointer->type)) - 1; /* the first is the probe's data */
}

bool seccomp_denies_bpf(void)
{
    /* If the call arrives, the kernel says that there is no such command. */
    return prctl(PR_GET_SECCOMP) == SECCOMP_MODE_FILTER && syscall(SYS_bpf, -1, NULL, 0) < 0 &&
           errno != EINVAL;
}

bool kernel_hooks_function(const struct btf *btf, const char *name)
{
    static const struct bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV},
                                              {.code = BPF_JMP | BPF_EXIT}};
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_FENTRY,
                .attach_btf_id = btf__find_by_name_kind(btf, name, BTF_KIND_FUNC));
    AUTO(close)
    int program = bpf_prog_load(BPF_PROG_TYPE_TRACING, "rp_trial", "GPL", nothing,
                                ARRAY_SIZE(nothing), &options);
    AUTO(close) int link = program < 0 ? -1 : bpf_raw_tracepoint_open(NULL, program);

    return link >= 0;
}

int require_capability(int capability, struct error *error)
{
    cap_flag_value_t is_held = CAP_CLEAR, is_admin = CAP_CLEAR;
    cap_t sets = cap_get_proc();

    cap_get_flag(sets, capability, CAP_EFFECTIVE, &is_held);
    cap_get_flag(sets, CAP_SYS_ADMIN, CAP_EFFECTIVE, &is_admin);
    cap_free(sets);
    if (is_held || is_admin)
        return 0;
    return error_set(error, -EPERM,
                     "missing CAP_%s; run with sudo, or grant BPF, PERFMON and NET_ADMIN",
                     capability == CAP_BPF       ? "BPF"
                     : capability == CAP_PERFMON ? "PERFMON"
                                                 : "NET_ADMIN");
}
