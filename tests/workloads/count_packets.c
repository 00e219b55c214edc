/* Another tool's cgroup_skb program: counts a cgroup's packets, both ways, until input ends. */
#include <fcntl.h>
#include <stdint.h>

#include "tests/workloads/bpf_call.h"

static void attach_counter(int cgroup, int map, enum bpf_attach_type hook)
{
    const struct bpf_insn code[] = {
        {BPF_LD | BPF_DW, BPF_REG_1, BPF_PSEUDO_MAP_VALUE, 0, map},
        {0},
        {BPF_ALU64 | BPF_MOV, BPF_REG_0, 0, 0, 1},
        {BPF_STX | BPF_ATOMIC | BPF_DW, BPF_REG_1, BPF_REG_0, 0, BPF_ADD},
        {BPF_JMP | BPF_EXIT, 0, 0, 0, 0},
    };
    int program = BPF(BPF_PROG_LOAD, .prog_type = BPF_PROG_TYPE_CGROUP_SKB,
                      .insn_cnt = sizeof(code) / sizeof(*code), .insns = (uintptr_t)code,
                      .license = (uintptr_t) "", .prog_name = "count_packets");

    BPF(BPF_LINK_CREATE,
        .link_create = {.prog_fd = program, .target_fd = cgroup, .attach_type = hook});
}

int main(int argc, char **argv)
{
    int cgroup = argc == 2 ? open(argv[1], O_RDONLY | O_DIRECTORY) : -1;
    int map = BPF(BPF_MAP_CREATE, .map_type = BPF_MAP_TYPE_ARRAY, .key_size = 4, .value_size = 8,
                  .max_entries = 1);
    uint32_t key = 0;
    unsigned long long packets = 0;

    attach_counter(cgroup, map, BPF_CGROUP_INET_INGRESS);
    attach_counter(cgroup, map, BPF_CGROUP_INET_EGRESS);
    puts("attached");
    fflush(stdout);
    while (getchar() != EOF)
        ;
    BPF(BPF_MAP_LOOKUP_ELEM, .map_fd = map, .key = (uintptr_t)&key, .value = (uintptr_t)&packets);
    printf("%llu\n", packets);
    return 0;
}
