/* Where the current thread is: in which library, called from which, and in which Python frames. */
#pragma once

#include "bpf/wall_python.bpf.h"
#include "bpf/wall_rank.bpf.h"

#define SCANNED_WORDS 48
#define KNOWN_SPACES 1024
#define KNOWN_MAPPINGS 16
#define STACK_REACH 0x10000
#define KNOWN_PLACES 4096
/* Code in a larger mapping is not the C library's, so who called it does not matter. */
#define LARGEST_C_LIBRARY (2 << 20)

/* Those of one address space that user space has been told of. */
struct known_mappings {
    struct {
        __u64 start, size;
    } each[KNOWN_MAPPINGS];
    __u64 space, next;
    struct environment_cursor environment;
};

/* What was found lately where one thread sleeps with one stack pointer, at one instruction. */
struct known_place {
    __u64 key;
    __u64 caller_words, sum_of_callers; /* a bit for each word of the stack that is a caller */
    __u64 frame_at, instruction_at;     /* as in a struct python_walk */
    __u64 spots_seen;                   /* a bit for each */
};

struct place_search {
    struct place_sample place;
    struct mapping_sample mapping;
    __u64 stack[SCANNED_WORDS];
    __u64 stack_address, native_count, caller_words, sum_of_callers, mapping_size;
};

BPF_TABLE(place_scratch, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct place_search, 1, 0);
BPF_TABLE(mappings_sent, BPF_MAP_TYPE_ARRAY, __u32, struct known_mappings, KNOWN_SPACES, 0);
BPF_TABLE(known_places, BPF_MAP_TYPE_ARRAY, __u32, struct known_place, KNOWN_PLACES, 0);

static __always_inline struct known_place *known_place_of(struct task_struct *task, __u64 now)
{
    struct pt_regs *user = (struct pt_regs *)bpf_task_pt_regs(task);
    __u64 place =
        scramble((__u64)signature_of(user->sp, user->INSTRUCTION_POINTER) << 32 | task->pid);
    __u64 key = place + (now >> LATELY_SHIFT);
    struct known_place *known = cached(&known_places, place, KNOWN_PLACES);

    if (known && known->key != key)
        *known = (struct known_place){.key = key};
    return known;
}

/* Since 3.11 a frame's address follows from the sizes of all those outside it. */
static __always_inline __u32 spot_at(const struct known_place *known)
{
    __u64 frame = known->frame_at ? user_word(known->frame_at) : 0;

    return frame ? scramble(frame ^ user_word(frame + known->instruction_at) << 32) : 0;
}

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
__noinline int consider_caller(__u64 index, __u64 known_words)
{
    struct place_search *search = scratch_of(&place_scratch);

    if (!search || index >= SCANNED_WORDS)
        return 0;
    __u64 word = search->stack[index], count = search->native_count;
    if (count >= NATIVE_FRAMES ||
        !(known_words ? known_words >> index & 1
                      : word >> 22 && !(word >> 48) &&
                            word - search->stack_address + STACK_REACH > 2ULL * STACK_REACH &&
                            follows_call(word)))
        return 0;
    search->place.native[count] = word;
    search->native_count++;
    search->caller_words |= 1ULL << index;
    search->sum_of_callers += word;
    return 0;
}

static __always_inline void list_callers(struct place_search *search, __u64 known_words)
{
    __builtin_memset(search->place.native + 1, 0, (NATIVE_FRAMES - 1) * sizeof(__u64));
    search->native_count = 1;
    search->caller_words = search->sum_of_callers = 0;
    for (__u64 index = 0; index < SCANNED_WORDS; index++)
        consider_caller(index, known_words);
}

/* Most words lead to cold pages, so the search is made only if the known callers are gone. */
static __always_inline void find_callers(struct place_search *search, struct pt_regs *user,
                                         struct known_place *known)
{
    search->stack_address = user->sp;
    if (bpf_probe_read_user(search->stack, sizeof(search->stack), (void *)search->stack_address))
        return;
#ifdef __TARGET_ARCH_arm64
    search->stack[0] = user->regs[30]; /* the link register, where a frame pointer would be */
#endif
    if (known && known->caller_words) {
        list_callers(search, known->caller_words);
        if (search->sum_of_callers == known->sum_of_callers)
            return;
    }
    list_callers(search, 0);
    if (known) {
        known->caller_words = search->caller_words;
        known->sum_of_callers = search->sum_of_callers;
    }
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

static __always_inline struct known_mappings *known_of_space(__u64 space)
{
    struct known_mappings *known = cached(&mappings_sent, space, KNOWN_SPACES);

    if (known && known->space != space)
        *known = (struct known_mappings){.space = space};
    return known;
}

/* True if user space did not know that frame's mapping. */
__noinline int look_up_mapping(__u64 frame)
{
    struct place_search *search = scratch_of(&place_scratch);

    if (!search || frame >= NATIVE_FRAMES || !search->place.native[frame])
        return false;
    __u64 address = search->place.native[frame], space = search->place.space;
    struct known_mappings *known = known_of_space(space);
    if (!known)
        return false;
    for (int i = 0; i < KNOWN_MAPPINGS; i++) {
        search->mapping_size = known->each[i].size;
        if (address - known->each[i].start < known->each[i].size)
            return false;
    }
    search->mapping_size = 0;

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

__noinline int look_up_rank(__u64 space, __u64 cgroup)
{
    struct known_mappings *known = known_of_space(space);

    if (known)
        look_for_rank(&known->environment, cgroup);
    return 0;
}

/* True if the thread is in Python code. */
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
    place->space = current_space();
    place->call = (__s32)user->SYSCALL_NUMBER;
    place->flags = flags;
    place->first_argument = user->FIRST_ARGUMENT;
    __builtin_memset(place->native, 0, sizeof(place->native));
    place->native[0] = user->INSTRUCTION_POINTER;
    search->mapping_size = 0;
    /* With interrupts off, the kernel allows one search for a mapping. */
    bool may_search = wall_config.finds_mappings && !look_up_mapping(0);
    if (wall_config.reads_user_memory) {
        struct known_place *known = flags == PLACE_RUNNING ? NULL : known_place_of(task, now);

        if (search->mapping_size <= LARGEST_C_LIBRARY)
            find_callers(search, user, known);
        look_up_rank(place->space, cgroup);
        frames = read_python_frames(place);
        const struct python_walk *walk = scratch_of(&walk_scratch);
        if (known && walk && frames) {
            known->frame_at = walk->frame_at;
            known->instruction_at = walk->layout.instruction;
        }
    }
    for (__u64 frame = 1; may_search && frame < NATIVE_FRAMES; frame++)
        may_search = !look_up_mapping(frame);
    barrier_var(frames);
    if (frames <= PYTHON_FRAMES)
        send_sample(place, __builtin_offsetof(struct place_sample, python) +
                               frames * sizeof(*place->python));
    return frames > 0;
}
