#pragma once

#include "bpf/shared.h"

/*
 * A tally's kind. A party's first word is that, with a port above it; its label is a program's name
 * or a peer's address. The acts are in the order of their totals.
 */
enum activity_kind {
    ACT_ROOT,
    ACT_PTRACE,
    ACT_MOUNT,
    ACT_MODULE,
    ACT_BPF,
    ACT_NAMESPACE,
    ACT_MEMORY_EXEC,
    ACT_DELETED_EXEC,
    ACTS,
    ACTIVITY_PROGRAM = ACTS,
    ACTIVITY_PEER,
    ACTIVITY_LISTENER,
};

#define ACTIVITY_PORT_SHIFT 16

enum activity_value { ACTIVITY_COUNT, ACTIVITY_DROPPED, ACTIVITY_NAMES, ACTIVITY_NAMES_SINCE };

/* clang-format off */
#define ACT_CALLS(CALL) \
    CALL(ptrace) CALL(mount) CALL(move_mount) CALL(init_module) CALL(finit_module) CALL(bpf) \
    CALL(setns) CALL(unshare)
/* clang-format on */

#define ACT_CALL_ID(name) CALL_##name,
enum act_call { CALL_OTHER, ACT_CALLS(ACT_CALL_ID) CALL_SETS_USER };
#define ACT_CALL_NUMBERS 512

struct activity_config {
    __u8 reads_user_memory, hooks_functions;
    __u8 calls[ACT_CALL_NUMBERS]; /* enum act_call */
};

struct act_event {
    struct event_header header;
    char program[PARTY_LABEL_SIZE], path[256];
    __u32 kind, pid;
};
