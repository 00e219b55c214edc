/*
 * Why a thread that left the run queue waited. Its flags are not enough: a read from FUSE or NFS is
 * marked as I/O wait, and a FUSE request looks like idle sleep. So the page that it waits for and
 * the functions on its stack are asked too.
 */
#pragma once

#include "bpf/base.bpf.h"
#include "bpf/offcpu.h"

#define PREFIX_SIZE 24
#define SYMBOL_SIZE 128

/* What a kernel function says of a wait inside it. Remote file systems are their enum remote_fs. */
enum clue { CLUE_NONE, CLUE_DISK = FS_COUNT, CLUE_MEMORY, CLUE_PAGE_WAKER };

struct clue_rule {
    char prefix[PREFIX_SIZE] __attribute__((aligned(8)));
    __u32 length;
    __u32 clue;
};

#define RULE(prefix, clue)                                                                         \
    {                                                                                              \
        prefix, sizeof(prefix) - 1, clue                                                           \
    }

/* The first match counts: for the function's name, or else for its "[module]". */
static const struct clue_rule clue_rules[] = {
    RULE("fuse_dev_", CLUE_NONE), /* a FUSE server waiting for work */
    RULE("fuse_", FS_FUSE),
    RULE("__fuse_", FS_FUSE),
    RULE("request_wait_answer", FS_FUSE),
    RULE("nfs_", FS_NFS),
    RULE("__nfs_", FS_NFS),
    RULE("nfs3_", FS_NFS),
    RULE("nfs4_", FS_NFS),
    RULE("rpc_", FS_NFS),
    RULE("__rpc_", FS_NFS),
    RULE("ceph_", FS_CEPH),
    RULE("cifs_", FS_SMB),
    RULE("smb2_", FS_SMB),
    RULE("p9_", FS_9P),
    RULE("v9fs_", FS_9P),
    RULE("ptlrpc_", FS_LUSTRE),
    RULE("cl_sync_io_", FS_LUSTRE),
    RULE("cxiWait", FS_GPFS),
    RULE("FhgfsOps", FS_BEEGFS),
    RULE("mem_cgroup_handle_over", CLUE_MEMORY),
    RULE("__mem_cgroup_handle_ove", CLUE_MEMORY),
    RULE("try_charge", CLUE_MEMORY),
    RULE("try_to_free_", CLUE_MEMORY),
    RULE("reclaim_", CLUE_MEMORY),
    RULE("throttle_direct_reclaim", CLUE_MEMORY),
    RULE("do_swap_page", CLUE_MEMORY),
    RULE("jbd2_", CLUE_DISK),
    RULE("wait_transaction_locked", CLUE_DISK),
    RULE("xlog_", CLUE_DISK),
    RULE("xfs_log_force", CLUE_DISK),
    RULE("xfs_buf_iowait", CLUE_DISK),
    RULE("btrfs_sync_", CLUE_DISK),
    RULE("btrfs_commit_", CLUE_DISK),
    RULE("wb_wait_for_completion", CLUE_DISK),
    RULE("submit_bio_wait", CLUE_DISK),
    RULE("wake_page_function", CLUE_PAGE_WAKER),
    RULE("[wekafs", FS_WEKA),
    RULE("[lustre]", FS_LUSTRE),
    RULE("[mmfs", FS_GPFS),
    RULE("[beegfs]", FS_BEEGFS),
    RULE("[panfs]", FS_PANFS),
    RULE("[openafs]", FS_AFS),
    RULE("[kafs]", FS_AFS),
    RULE("[orangefs]", FS_ORANGEFS),
    RULE("[scatefs]", FS_OTHER),
};

struct symbol {
    __u64 words[PREFIX_SIZE / 8];
};

struct symbol_text {
    char text[SYMBOL_SIZE];
};

BPF_TABLE(symbol_scratch, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct symbol_text, 1, 0);
BPF_TABLE(clues, BPF_MAP_TYPE_LRU_HASH, __u64, __u32, 1024, 0);

__noinline int rule_matches(const struct symbol *symbol, __u64 index)
{
    if (!symbol || index >= sizeof(clue_rules) / sizeof(clue_rules[0]))
        return 0;
    const struct clue_rule *rule = &clue_rules[index];
    __u64 difference = 0;

    for (__u32 word = 0; word < PREFIX_SIZE / 8; word++) {
        __u64 bytes = elapsed(8 * word, rule->length);
        __u64 mask = bytes >= 8 ? ~0ULL : (1ULL << 8 * bytes) - 1;
        difference |= (symbol->words[word] & mask) ^ ((const __u64 *)rule->prefix)[word];
    }
    return difference == 0;
}

__noinline __u32 clue_of_name(const struct symbol_text *name, __u64 at)
{
    struct symbol symbol = {};

    if (!name || at >= SYMBOL_SIZE)
        return CLUE_NONE;
    bpf_probe_read_kernel_str(symbol.words, sizeof(symbol), name->text + at);
    for (__u64 i = 0; i < sizeof(clue_rules) / sizeof(clue_rules[0]); i++)
        if (rule_matches(&symbol, i))
            return clue_rules[i].clue;
    return CLUE_NONE;
}

/* Naming an address takes microseconds, so it is done once for each. */
__noinline __u32 clue_at(__u64 address)
{
    static const char format[] = "%ps";
    __u32 *known = bpf_map_lookup_elem(&clues, &address);

    if (known)
        return *known;
    struct symbol_text *name = bpf_map_lookup_elem(&symbol_scratch, &(__u32){0});
    if (!name || bpf_snprintf(name->text, SYMBOL_SIZE, format, &address, sizeof(address)) < 0)
        return CLUE_NONE;
    __u32 clue = clue_of_name(name, 0);
    for (__u64 at = 0; clue == CLUE_NONE && at < SYMBOL_SIZE && name->text[at]; at++)
        if (name->text[at] == '[')
            clue = clue_of_name(name, at);
    bpf_map_update_elem(&clues, &address, &clue, BPF_ANY);
    return clue;
}

__noinline __u32 clue_of_page(__u64 page)
{
    struct address_space *mapping = BPF_CORE_READ((struct page *)page, mapping);

    if (!mapping || (__u64)mapping & 3) /* anonymous, or in the swap cache */
        return CLUE_NONE;
    struct super_block *mount = BPF_CORE_READ(mapping, host, i_sb);
    __u32 fs = remote_fs_of(BPF_CORE_READ(mount, s_magic), BPF_CORE_READ(mount, s_type, fs_flags),
                            BPF_CORE_READ(mount, s_flags));

    return fs ?: CLUE_DISK;
}

/*
 * A thread that waits for a page has a struct wait_page_queue near the top of its stack:
 * {page, bit, flags, the task, wake_page_function}. No frame of the file system need be there.
 */
__noinline __u32 clue_of_awaited_page(struct wait_evidence *evidence)
{
    if (!evidence)
        return CLUE_NONE;
    const __u64 *words = evidence->stack_top;
    struct task_struct *task = (struct task_struct *)evidence->task;
    __u64 top = BPF_CORE_READ(task, THREAD_SP);

    if (bpf_probe_read_kernel(evidence->stack_top, sizeof(evidence->stack_top), (void *)top))
        return CLUE_NONE;
    for (int i = 3; i + 1 < STACK_TOP_WORDS; i++)
        if (words[i] == evidence->task && (__u32)(words[i - 1] | words[i - 2]) < 64 &&
            clue_at(words[i + 1]) == CLUE_PAGE_WAKER)
            return clue_of_page(words[i - 3]);
    return CLUE_NONE;
}

__noinline __u32 clue_of_stack(const struct wait_evidence *evidence, __u64 depth)
{
    for (__u64 i = 0; evidence && i < KERNEL_FRAMES && i < depth && evidence->frames[i]; i++) {
        __u32 clue = clue_at(evidence->frames[i]);
        if (clue != CLUE_NONE)
            return clue;
    }
    return CLUE_NONE;
}

static __always_inline bool in_memory_stall(struct task_struct *task)
{
    return bpf_core_field_exists(task->in_memstall) &&
           BPF_CORE_READ_BITFIELD_PROBED(task, in_memstall);
}

static __always_inline __u32 clue_of_uninterruptible(struct wait_evidence *evidence)
{
    struct task_struct *task = (struct task_struct *)evidence->task;

    if (in_memory_stall(task))
        return CLUE_MEMORY;
    __u32 on_stack = clue_of_stack(evidence, KERNEL_FRAMES);
    if (on_stack == CLUE_MEMORY || !BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait))
        return on_stack;
    return clue_of_awaited_page(evidence) ?: on_stack ?: CLUE_DISK;
}

/* Sets `reason` and `fs` from `task`, `state` and `frames`, which may be empty. */
__noinline int classify_wait(struct wait_evidence *evidence)
{
    if (!evidence)
        return 0;
    bool by_choice = evidence->state == THREAD_SLEEPING;
    __u32 clue = by_choice ? clue_of_stack(evidence, 1) : clue_of_uninterruptible(evidence);

    evidence->fs = clue < FS_COUNT ? clue : FS_NONE;
    if (evidence->fs != FS_NONE)
        evidence->reason = WAIT_REMOTE_FS;
    else if (by_choice)
        evidence->reason = WAIT_SLEEP;
    else if (clue == CLUE_MEMORY)
        evidence->reason = WAIT_MEMORY;
    else
        evidence->reason = clue == CLUE_DISK ? WAIT_DISK : WAIT_BLOCKED;
    return 0;
}
