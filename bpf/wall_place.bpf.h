/* Where the current thread is: in which library, called from which, and in which Python frames. */
#pragma once

#include "bpf/wall_python.bpf.h"

#define SCANNED_WORDS 48
#define KNOWN_SPACES 1024
#define KNOWN_MAPPINGS 16
#define STACK_REACH 0x10000

/* Those of one address space that user space has been told of. */
struct known_mappings {
    struct {
        __u64 start, size;
    } each[KNOWN_MAPPINGS];
    __u64 space, next;
};

struct place_search {
    struct place_sample place;
    struct mapping_sample mapping;
    __u64 stack[SCANNED_WORDS];
    __u64 stack_address, native_count;
};

BPF_TABLE(place_scratch, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct place_search, 1, 0);
BPF_TABLE(mappings_sent, BPF_MAP_TYPE_ARRAY, __u32, struct known_mappings, KNOWN_SPACES, 0);

/* Whether the instruction before `address` is a call that may leave its library. */
static __always_inline bool follows_call(__u64 address)
{
    __u64 before = user_word(address - 8);

#ifdef __TARGET_ARCH_arm64
    return before >> 58 == 0x25 || (before >> 32 & 0xfffffc1f) == 0xd63f0000;
#else
#define INDIRECT_CALL(length) ((before >> 8 * (8 - (length)) & 0x38ff) == 0x10ff)
    if ((before >> 24 & 0xff) != 0xe8)
        return INDIRECT_CALL(2) || INDIRECT_CALL(3) || INDIRECT_CALL(4) || INDIRECT_CALL(6);
    /* A direct call does so through a stub that jumps, after an `endbr64` and a `bnd` or not. */
    __u64 stub = user_word(address + ((__s64)before >> 32));
    return (__u16)stub == 0x25ff || (__u16)(stub >> 32) == 0x25ff || (__u16)(stub >> 40) == 0x25ff;
#endif
}

/*
 * Libraries keep no frame pointers, so a caller is a word on the stack that follows a call. Some
 * such words are left from calls that have returned.
 */
__noinline int consider_caller(__u64 index)
{
    struct place_search *search = scratch_of(&place_scratch);

    if (!search || index >= SCANNED_WORDS)
        return 0;
    __u64 word = search->stack[index], count = search->native_count;
    if (count < NATIVE_FRAMES && word >> 22 && !(word >> 48) &&
        word - search->stack_address + STACK_REACH > 2ULL * STACK_REACH && follows_call(word)) {
        search->place.native[count] = word;
        search->native_count++;
    }
    return 0;
}

static __always_inline void find_callers(struct place_search *search, struct pt_regs *user)
{
    search->stack_address = user->sp;
    search->native_count = 1;
    if (bpf_probe_read_user(search->stack, sizeof(search->stack), (void *)search->stack_address))
        return;
#ifdef __TARGET_ARCH_arm64
    search->stack[0] = user->regs[30]; /* the link register, where a frame pointer would be */
#endif
    for (__u64 index = 0; index < SCANNED_WORDS; index++)
        consider_caller(index);
}

static long describe_mapping(struct task_struct *task, struct vm_area_struct *area, void *unused)
{
    struct place_search *search = scratch_of(&place_scratch);

    if (!search)
        return 0;
    search->mapping.start = area->vm_start;
    search->mapping.end = area->vm_end;
    bpf_probe_read_kernel_str(search->mapping.name, sizeof(search->mapping.name),
                              BPF_CORE_READ(area, vm_file, f_path.dentry, d_name.name));
    return 0;
}

/* True if user space did not know that frame's mapping. */
__noinline int look_up_mapping(__u64 frame)
{
    struct place_search *search = scratch_of(&place_scratch);

    if (!search || frame >= NATIVE_FRAMES || !search->place.native[frame])
        return false;
    __u64 address = search->place.native[frame], space = search->place.space;
    struct known_mappings *known = cached(&mappings_sent, space, KNOWN_SPACES);
    if (!known)
        return false;
    if (known->space != space)
        *known = (struct known_mappings){.space = space};
    for (int i = 0; i < KNOWN_MAPPINGS; i++)
        if (address - known->each[i].start < known->each[i].size)
            return false;

    struct mapping_sample *mapping = &search->mapping;
    *mapping = (struct mapping_sample){.header.type = SAMPLE_MAPPING, .space = space};
    if (bpf_find_vma(bpf_get_current_task_btf(), address, describe_mapping, NULL, 0) == 0 &&
        send_sample(mapping, sizeof(*mapping))) {
        __u64 next = known->next++ % KNOWN_MAPPINGS;
        known->each[next].start = mapping->start;
        known->each[next].size = mapping->end - mapping->start;
    }
    return true;
}

__noinline int send_place(__u64 cgroup, __u64 now, __u64 flags)
{
    struct place_search *search = scratch_of(&place_scratch);
    struct task_struct *task = bpf_get_current_task_btf();
    struct pt_regs *user = (struct pt_regs *)bpf_task_pt_regs(task);
    __u64 frames = 0;

    if (!search)
        return 0;
    struct place_sample *place = &search->place;
    place->header = (struct sample_header){SAMPLE_PLACE, task->pid, cgroup, now};
    place->space = scramble(task->tgid ^ code_generation << 48) ^ task->self_exec_id;
    place->call = (__s32)user->SYSCALL_NUMBER;
    place->flags = flags;
    place->signature = signature_of(user->sp, user->INSTRUCTION_POINTER);
    place->first_argument = user->FIRST_ARGUMENT;
    __builtin_memset(place->native, 0, sizeof(place->native));
    place->native[0] = user->INSTRUCTION_POINTER;
    if (wall_config.reads_user_memory) {
        find_callers(search, user);
        frames = read_python_frames(place);
    }
    /* With interrupts off, the kernel allows one search. */
    for (__u64 frame = 0; wall_config.finds_mappings && frame < NATIVE_FRAMES; frame++)
        if (look_up_mapping(frame))
            break;
    barrier_var(frames);
    if (frames <= PYTHON_FRAMES)
        send_sample(place, __builtin_offsetof(struct place_sample, python) +
                               frames * sizeof(*place->python));
    return 0;
}
