/*
 * A process's rank, from the environment that it was started with. Each variable has to be passed
 * over, but only the numbers of those in RANK_VARIABLE_ROWS leave the kernel.
 */
#pragma once

#include "bpf/wall_ring.bpf.h"

#define PIECES_PER_LOOK 96
#define PIECE_SIZE 256
#define RANK_DIGITS 6
#define PASSED_ALL (~0ULL)

/* A large environment takes several looks. Starts as zeros. */
struct environment_cursor {
    __u64 at;
    __u64 is_in_value;
};

struct environment_search {
    struct environment_cursor cursor;
    struct rank_sample sample;
    __u64 end;
    char piece[PIECE_SIZE];
};

BPF_TABLE(rank_scratch, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct environment_search, 1, 0);

static __always_inline bool begins_with(const char *piece, const char *name, __u64 length)
{
    __u8 differences = 0;

    for (__u64 i = 0; i < length; i++)
        differences |= piece[i] ^ name[i];
    return !differences;
}

__noinline int send_rank(__u64 variable, __u64 value_at)
{
    struct environment_search *search = scratch_of(&rank_scratch);
    __u32 rank = 0;

    for (__u64 i = 0; search && value_at < PIECE_SIZE / 2 && i <= RANK_DIGITS; i++) {
        char digit = search->piece[value_at + i];

        if (!digit && i) {
            search->sample.variable = variable;
            search->sample.rank = rank;
            return send_sample(&search->sample, sizeof(search->sample));
        }
        if (digit < '0' || digit > '9')
            break;
        rank = 10 * rank + digit - '0';
    }
    return false;
}

/* False at the end, or where a page is not in memory. */
__noinline int pass_piece_of_environment(void)
{
    struct environment_search *search = scratch_of(&rank_scratch);

    if (!search || search->cursor.at >= search->end)
        return false;
    long size = bpf_probe_read_user_str(search->piece, PIECE_SIZE, (void *)search->cursor.at);
    bool is_name = !search->cursor.is_in_value;

    search->cursor.is_in_value = size == PIECE_SIZE;
    search->cursor.at = size > 0 ? search->cursor.at + size - (size == PIECE_SIZE) : PASSED_ALL;
#define SEND_IF_NAMED(id, name)                                                                    \
    if (is_name && size > (long)sizeof(name) &&                                                    \
        begins_with(search->piece, name "=", sizeof(name)))                                        \
        return send_rank(VARIABLE_##id, sizeof(name)), true;
    RANK_VARIABLE_ROWS(SEND_IF_NAMED)
    return size > 0;
}

static __always_inline void look_for_rank(struct environment_cursor *cursor, __u64 cgroup)
{
    struct environment_search *search = scratch_of(&rank_scratch);
    struct task_struct *task = bpf_get_current_task_btf();

    if (!search || cursor->at == PASSED_ALL)
        return;
    search->sample.header = (struct sample_header){SAMPLE_RANK, task->tgid, cgroup, 0};
    search->cursor = *cursor;
    search->cursor.at = cursor->at ?: BPF_CORE_READ(task, mm, env_start);
    search->end = BPF_CORE_READ(task, mm, env_end);
    /* An exec that is under way has yet to lay out the variables. */
    if (search->end <= BPF_CORE_READ(task, mm, env_start))
        return;
    for (int i = 0; i < PIECES_PER_LOOK && pass_piece_of_environment(); i++)
        continue;
    *cursor = search->cursor;
    if (cursor->at >= search->end)
        cursor->at = PASSED_ALL;
}
