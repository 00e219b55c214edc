/*
 * The current thread's Python frames. CPython keeps a thread's state in a pthread key, and its
 * version is that of the layout whose self-checks pass, so no file or symbol is needed. All that
 * is read belongs to the workload and may be anything. Only the names of code leave it.
 */
#pragma once

#include <asm/unistd.h>

#include "bpf/python_layout.h"
#include "bpf/wall_ring.bpf.h"

#define CODES_SENT 32768
#define RECENT_CODES 16384
#define RECENT_CODES_OF_SPACE 512
#define PTHREAD_KEYS 32
#define OBJECT_WORDS 32
#define STRING_IS_COMPACT 0x20
#define STRING_IS_ASCII 0x40
#define LONGEST_SWITCH_INTERVAL_US 10000000

struct recent_code {
    __u64 check, key;
};

struct python_walk {
    struct python_layout layout;
    __u64 thread, state, frame, code_type, cgroup, space, lately;
    __u64 frame_at; /* the address of the pointer to the innermost frame */
    struct python_frame found;
    __u64 words[OBJECT_WORDS];
    struct {
        __u64 sequence, value;
    } keys[PTHREAD_KEYS];
};

BPF_TABLE(walk_scratch, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct python_walk, 1, 0);
BPF_TABLE(code_scratch, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct code_sample, 1, 0);
BPF_TABLE(codes_sent, BPF_MAP_TYPE_ARRAY, __u32, __u64, CODES_SENT, 0);
/* By address, and a process's side by side: most of a look's cost is in cold pages. */
BPF_TABLE(recent_codes, BPF_MAP_TYPE_ARRAY, __u32, struct recent_code, RECENT_CODES, 0);

/* User space changes it when it forgets the code and the mappings that it was sent. */
__u64 code_generation;

#define WORD_AT(walk, offset) ((walk)->words[(offset) / 8 % OBJECT_WORDS])

/* 3.14 tags the low bits. */
static __always_inline __u64 untagged(__u64 pointer)
{
    return pointer & ~7ULL;
}

/* True if `state` is this thread's in that layout, and it is running Python code. */
__noinline int python_layout_fits(__u64 state, __u64 index)
{
    struct python_walk *walk = scratch_of(&walk_scratch);

    if (!walk || index >= PYTHON_LAYOUTS)
        return false;
    const struct python_layout *layout = &python_layouts[index];
    if (user_word(state + layout->thread_id) != walk->thread)
        return false;
    __u64 frame_at = state + layout->frame, frame = user_word(frame_at);
    if (frame && layout->nested_frame != NOT_NESTED)
        frame = user_word(frame_at = frame + layout->nested_frame);
    __u64 code = frame ? untagged(user_word(frame + layout->code)) : 0;
    __u64 type = code ? user_word(code + OBJECT_TYPE_AT) : 0;
    if (!type || user_word(type + TYPE_SIZE_AT) != layout->code_size)
        return false;
    if (layout->frame_size &&
        user_word(user_word(frame + OBJECT_TYPE_AT) + TYPE_SIZE_AT) != layout->frame_size)
        return false;
    __builtin_memcpy(&walk->layout, layout, sizeof(*layout));
    walk->state = state;
    walk->frame = frame;
    walk->frame_at = frame_at;
    walk->code_type = type;
    return true;
}

__noinline int python_key_fits(__u64 key)
{
    struct python_walk *walk = scratch_of(&walk_scratch);
    __u64 state = walk && key < PTHREAD_KEYS ? walk->keys[key].value : 0;

    /* Other libraries keep small numbers in their keys, and a read that fails is slow. */
    for (__u64 index = 0; state > 0xffff && index < PYTHON_LAYOUTS; index++)
        if (python_layout_fits(state, index))
            return true;
    return false;
}

/* glibc's struct pthread has the thread's id at the same distance before its first keys. */
static __always_inline bool find_python_state(struct python_walk *walk)
{
    struct task_struct *task = bpf_get_current_task_btf();
#ifdef __TARGET_ARCH_arm64
    __u64 tid_at = 208, thread = (__u64)BPF_CORE_READ(task, clear_child_tid) - tid_at;
#else
    __u64 tid_at = 720, thread = task->thread.fsbase;
#endif

    walk->thread = thread;
    if (bpf_probe_read_user(walk->keys, sizeof(walk->keys), (void *)(thread + tid_at + 64)))
        return false;
    for (__u64 key = 0; key < PTHREAD_KEYS; key++)
        if (python_key_fits(key))
            return true;
    return false;
}

static __always_inline bool read_text(const struct python_walk *walk, __u64 string,
                                      struct code_text *text)
{
    __u64 state = user_word(string + STRING_STATE_AT), width = state >> 2 & 7;
    __u64 whole = user_word(string + OBJECT_SIZE_AT) * width, size = MIN(whole, CODE_TEXT_SIZE);
    __u64 data = state & STRING_IS_ASCII ? walk->layout.ascii_text : walk->layout.wide_text;

    barrier_var(size);
    if (!(state & STRING_IS_COMPACT) || !width || size > CODE_TEXT_SIZE)
        return false;
    text->width = width;
    text->length = size / width;
    return bpf_probe_read_user(text->characters, size, (void *)(string + data + whole - size)) == 0;
}

static __always_inline __u32 first_line_of(const struct python_walk *walk)
{
    return WORD_AT(walk, walk->layout.first_line) >> walk->layout.first_line % 8 * 8;
}

/* For the code object whose words the walk holds. True once user space has it. */
__noinline int python_send_code(void)
{
    struct python_walk *walk = scratch_of(&walk_scratch);
    struct code_sample *code = scratch_of(&code_scratch);
    __u64 *sent = walk ? cached(&codes_sent, walk->found.code, CODES_SENT) : NULL;

    if (!walk || !code || !sent)
        return false;
    if (*sent == walk->found.code)
        return true;
    if (!read_text(walk, WORD_AT(walk, walk->layout.name), &code->name) ||
        !read_text(walk, WORD_AT(walk, walk->layout.file), &code->file))
        return false;
    code->header = (struct sample_header){.type = SAMPLE_CODE, .cgroup = walk->cgroup};
    code->code = walk->found.code;
    code->minor_version = walk->layout.minor_version;
    code->first_line = first_line_of(walk);

    __u64 table = WORD_AT(walk, walk->layout.line_table);
    __u64 whole = user_word(table + OBJECT_SIZE_AT), size = MIN(whole, LINE_TABLE_SIZE);
    barrier_var(size);
    if (size <= LINE_TABLE_SIZE &&
        !bpf_probe_read_user(code->line_table, size, (void *)(table + BYTES_DATA_AT)) &&
        send_sample(code, __builtin_offsetof(struct code_sample, line_table) + size))
        *sent = walk->found.code;
    return *sent == walk->found.code;
}

/* In bytes. `at` is the frame's word for it. */
static __always_inline __u64 instruction_of(const struct python_layout *layout, __u64 code,
                                            __u64 at)
{
    if (!layout->frame_size)
        return at - code - layout->code_size;
    return (__s32)at * (layout->minor_version == 10 ? 2LL : 1LL);
}

enum { WALK_ENDED, WALK_SKIPPED, WALK_FOUND };

__noinline int python_next_frame(void)
{
    struct python_walk *walk = scratch_of(&walk_scratch);

    if (!walk || !walk->frame)
        return WALK_ENDED;
    const struct python_layout *layout = &walk->layout;
    if (bpf_probe_read_user(walk->words, layout->frame_size ? 112 : 64, (void *)walk->frame))
        return WALK_ENDED;
    __u64 code = untagged(WORD_AT(walk, layout->code)), at = WORD_AT(walk, layout->instruction);

    walk->frame = WORD_AT(walk, layout->previous);
    walk->found.instruction = instruction_of(layout, code, at);

    struct recent_code *recent =
        cached(&recent_codes, walk->space + scramble(code) % RECENT_CODES_OF_SPACE, RECENT_CODES);
    __u64 check = scramble(walk->space + walk->lately) ^ code;
    if (!code || !recent)
        return WALK_SKIPPED;
    /* With its key in the check, an entry that two CPUs wrote at once is nobody's. */
    walk->found.code = recent->key;
    if (recent->check == (check ^ walk->found.code))
        return WALK_FOUND;
    if (bpf_probe_read_user(walk->words, 144, (void *)code) ||
        WORD_AT(walk, OBJECT_TYPE_AT) != walk->code_type)
        return WALK_SKIPPED;

    /* Addresses are used again, so the key covers what the object points to. Forks share keys. */
    __u64 key = scramble(walk->cgroup ^ code_generation << 48);
    key = scramble(key ^ code);
    key = scramble(key ^ WORD_AT(walk, layout->name));
    key = scramble(key ^ WORD_AT(walk, layout->file));
    key = scramble(key ^ WORD_AT(walk, layout->line_table));
    key = scramble(key ^ WORD_AT(walk, layout->first_line));
    walk->found.code = key;
    /* The body of a module, of a notebook's cell or of an `exec` is soon freed. */
    if (python_send_code() && first_line_of(walk) > 1)
        *recent = (struct recent_code){check ^ key, key};
    return WALK_FOUND;
}

/* The lock begins with its switch interval and its last holder, and then has its futexes. */
static __always_inline bool is_gil(__u64 lock, __u64 interpreter)
{
    return user_word(lock) - 1 < LONGEST_SWITCH_INTERVAL_US &&
           user_word(user_word(lock + 8) + STATE_INTERPRETER_AT) == interpreter;
}

static __always_inline __u32 interpreter_flags(const struct python_walk *walk,
                                               const struct place_sample *place)
{
    __u64 interpreter = user_word(walk->state + STATE_INTERPRETER_AT);

    if (place->flags & PLACE_RUNNING)
        return (__u32)user_word(interpreter + walk->layout.collecting) == 1 ? PLACE_GC : 0;
    if (place->call != __NR_futex)
        return 0;
    __u64 futex = untagged(place->first_argument);
    /* glibc 2.41 made condition variables a word shorter. */
    return is_gil(futex - 72, interpreter) || is_gil(futex - 64, interpreter) ? PLACE_GIL : 0;
}

static __always_inline __u64 current_space(void)
{
    struct task_struct *task = bpf_get_current_task_btf();

    return scramble(task->tgid ^ code_generation << 48) ^ task->self_exec_id;
}

static __always_inline bool begin_walk(struct python_walk *walk, __u64 cgroup, __u64 now)
{
    walk->cgroup = cgroup;
    walk->space = current_space();
    walk->lately = now >> LATELY_SHIFT;
    return find_python_state(walk);
}

/* Returns how many frames `place` now has. */
static __always_inline __u64 read_python_frames(struct place_sample *place)
{
    struct python_walk *walk = scratch_of(&walk_scratch);
    __u64 count = 0;

    if (!walk || !begin_walk(walk, place->header.cgroup, place->header.time_ns))
        return 0;
    place->flags |= interpreter_flags(walk, place);
    for (; count < PYTHON_FRAMES; count++) {
        int step = python_next_frame();
        if (step == WALK_ENDED)
            break;
        place->python[count] = walk->found;
        /* Without a branch, so that the verifier walks the loop once. */
        place->python[count].code *= (__u64)step - WALK_SKIPPED;
    }
    return count;
}
