/*
 * What a job did: the programs that it ran, whom it reached, where it listened, and a few acts that
 * jobs seldom need. Each has a hook of its own, so no other system call is slowed. Only a kernel
 * that cannot hook its functions has one hook after every call instead.
 */
#include "bpf/activity.h"
#include "bpf/keys.h"
#include "bpf/socket.bpf.h"
#include "bpf/tally.bpf.h"

/* For each cgroup and kind, so that a flood fills the table for nobody else. */
#define NAMES_PER_INTERVAL 64

#define TCP_LISTEN 10
#define NEW_NAMESPACES 0x7e020080
#define PTRACE_TRACEME 0
#define PTRACE_ATTACH 16
#define PTRACE_SEIZE 0x4206

#ifdef __TARGET_ARCH_arm64
#define CALL_PREFIX "__arm64_sys_"
#else
#define CALL_PREFIX "__x64_sys_"
#endif

const volatile struct activity_config activity_config = {};

BPF_TABLE(users, BPF_MAP_TYPE_TASK_STORAGE, int, __u8, 0, BPF_F_NO_PREALLOC);

struct label {
    __u64 words[PARTY_LABEL_SIZE / 8];
};

static __always_inline bool admits_name(struct tally *tally)
{
    __u64 now = bpf_ktime_get_ns();

    if (elapsed(tally->values[ACTIVITY_NAMES_SINCE], now) >= config.event_interval_ns) {
        tally->values[ACTIVITY_NAMES_SINCE] = now;
        tally->values[ACTIVITY_NAMES] = 0;
    }
    return tally->values[ACTIVITY_NAMES]++ < NAMES_PER_INTERVAL;
}

static __noinline struct tally *count(__u64 cgroup, __u64 kind, __u64 port,
                                      const struct label *label)
{
    struct party_key key = {cgroup, {port << ACTIVITY_PORT_SHIFT | kind}};
    struct tally *tally = tally_of(cgroup, kind, 0);

    if (!tally)
        return NULL;
    tally_add(tally, ACTIVITY_COUNT, 1);
    for (int i = 0; i < PARTY_LABEL_SIZE / 8; i++)
        key.other[1] = scramble(key.other[1] ^ label->words[i]);
    struct party_total *party =
        bpf_map_lookup_elem(&parties, &key) || admits_name(tally) ? party_add(&key, 1) : NULL;
    if (party)
        __builtin_memcpy(party->label, label, sizeof(*label));
    else
        tally_add(tally, ACTIVITY_DROPPED, 1);
    return tally;
}

static __always_inline void read_program(struct task_struct *task, struct label *label)
{
    bpf_probe_read_kernel_str(label, sizeof(*label),
                              BPF_CORE_READ(task, mm, exe_file, f_path.dentry, d_name.name));
}

/* A runtime makes each container from inside its cgroup, in a child of a process outside it. */
static __always_inline bool is_runtimes(struct task_struct *task)
{
    const char *name = task->real_parent->comm;
    __u32 start = *(const __u32 *)name;

    return task->real_parent->cgroups->dfl_cgrp->kn->id != task->cgroups->dfl_cgrp->kn->id &&
           !name[4] &&
           (start == bpf_htonl(0x72756e63) /* runc */ || start == bpf_htonl(0x6372756e) /* crun */);
}

/* One of the paths, or neither. */
static __noinline void note_act(__u32 kind, const char *kernel_path, const char *user_path)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 cgroup = watched_id(task->cgroups->dfl_cgrp);
    struct label program = {};

    if (!cgroup || task->flags & PF_KTHREAD || is_runtimes(task))
        return;
    read_program(task, &program);
    struct tally *tally = count(cgroup, kind, 0, &program);
    struct act_event *event = tally ? event_begin(tally, cgroup, 0, sizeof(*event)) : NULL;
    if (!event)
        return;
    __builtin_memcpy(event->program, &program, sizeof(program));
    event->kind = kind;
    event->pid = task->tgid;
    event->path[0] = 0;
    if (kernel_path)
        bpf_probe_read_kernel_str(event->path, sizeof(event->path), kernel_path);
    else if (user_path && activity_config.reads_user_memory)
        bpf_probe_read_user_str(event->path, sizeof(event->path), user_path);
    event_submit(event);
}

static __always_inline bool is_root(const struct cred *cred)
{
    return !cred->uid.val || !cred->euid.val;
}

/* Without a hook on the change itself, threads that are not root are marked. */
static __always_inline void follow_user(struct task_struct *task)
{
    if (activity_config.hooks_functions || !watched_id(task->cgroups->dfl_cgrp))
        return;
    if (!is_root(task->cred))
        bpf_task_storage_get(&users, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
    else if (bpf_task_storage_delete(&users, task) == 0)
        note_act(ACT_ROOT, NULL, NULL);
}

SEC("tp_btf/sched_process_exec")
int rp_ran(__u64 *ctx)
{
    struct task_struct *task = (struct task_struct *)ctx[0];
    struct linux_binprm *started = (struct linux_binprm *)ctx[2];
    __u64 cgroup = watched_id(task->cgroups->dfl_cgrp);
    struct label program = {};

    if (!cgroup)
        return 0;
    read_program(task, &program);
    count(cgroup, ACTIVITY_PROGRAM, 0, &program);
    follow_user(task);
    if (BPF_CORE_READ(task, mm, exe_file, f_inode, i_nlink))
        return 0;
    bool is_in_memory = program.words[0] << 16 == bpf_cpu_to_be64(0x6d656d66643aULL); /* memfd: */
    note_act(is_in_memory ? ACT_MEMORY_EXEC : ACT_DELETED_EXEC, BPF_CORE_READ(started, filename),
             NULL);
    return 0;
}

SEC("tp_btf/inet_sock_set_state")
int rp_reached(__u64 *ctx)
{
    struct sock *sk = (struct sock *)ctx[0];
    bool listens = (int)ctx[2] == TCP_LISTEN;
    struct endpoint peer = {};
    struct label address = {};

    if (!listens && ((int)ctx[1] != TCP_SYN_SENT || (int)ctx[2] != TCP_ESTABLISHED))
        return 0;
    __u64 cgroup = watched_id(sk->sk_cgrp_data.cgroup);
    if (!cgroup)
        return 0;
    read_peer(&sk->__sk_common, &peer);
    if (listens) {
        count(cgroup, ACTIVITY_LISTENER, sk->__sk_common.skc_num, &address);
    } else if (!is_own_address(&sk->__sk_common, &peer)) {
        __builtin_memcpy(&address, peer.address, sizeof(peer.address));
        count(cgroup, ACTIVITY_PEER, peer.port, &address);
    }
    return 0;
}

SEC("tp_btf/task_newtask")
int rp_cloned(__u64 *ctx)
{
    follow_user((struct task_struct *)ctx[0]);
    if (ctx[1] & NEW_NAMESPACES)
        note_act(ACT_NAMESPACE, NULL, NULL);
    return 0;
}

static __always_inline int after_call(enum act_call call, struct pt_regs *registers, __s64 result)
{
    if (result < 0)
        return 0;
    __u64 first = BPF_CORE_READ(registers, FIRST_ARGUMENT);

    if (call == CALL_ptrace &&
        (first == PTRACE_TRACEME || first == PTRACE_ATTACH || first == PTRACE_SEIZE))
        note_act(ACT_PTRACE, NULL, NULL);
    else if (call == CALL_mount)
        note_act(ACT_MOUNT, NULL, (const char *)BPF_CORE_READ(registers, SECOND_ARGUMENT));
    else if (call == CALL_move_mount)
        note_act(ACT_MOUNT, NULL, (const char *)BPF_CORE_READ(registers, FOURTH_ARGUMENT));
    else if (call == CALL_init_module || call == CALL_finit_module)
        note_act(ACT_MODULE, NULL, NULL);
    else if (call == CALL_bpf && (__u32)first == BPF_PROG_LOAD)
        note_act(ACT_BPF, NULL, NULL);
    else if (call == CALL_setns || (call == CALL_unshare && first & NEW_NAMESPACES))
        note_act(ACT_NAMESPACE, NULL, NULL);
    return 0;
}

#define HOOK(name)                                                                                 \
    SEC("fexit/" CALL_PREFIX #name)                                                                \
    int rp_after_##name(__u64 *ctx)                                                                \
    {                                                                                              \
        return after_call(CALL_##name, (struct pt_regs *)ctx[0], (__s64)ctx[1]);                   \
    }
ACT_CALLS(HOOK)

SEC("fentry/commit_creds")
int rp_new_user(__u64 *ctx)
{
    if (is_root((const struct cred *)ctx[0]) && !is_root(bpf_get_current_task_btf()->cred))
        note_act(ACT_ROOT, NULL, NULL);
    return 0;
}

SEC("tp_btf/sys_exit")
int rp_any_call(__u64 *ctx)
{
    struct pt_regs *registers = (struct pt_regs *)ctx[0];
    __u64 number = (__u32)registers->SYSCALL_NUMBER;

    barrier_var(number);
    enum act_call call = number < ACT_CALL_NUMBERS ? activity_config.calls[number] : CALL_OTHER;
    if (call == CALL_OTHER)
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    if (IS_32_BIT(task))
        return 0;
    if (call == CALL_SETS_USER)
        follow_user(task);
    return after_call(call, registers, (__s64)ctx[1]);
}
