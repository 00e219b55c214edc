/*
 * socket_balancer CGROUP PORT: until input ends, the cgroup's sockets reach PORT when they ask for
 * 53. It uses the hooks that Cilium's load balancer does.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdint.h>

#include "tests/workloads/bpf_call.h"

static void change_port(int cgroup, enum bpf_attach_type hook, int from, int to)
{
    const short port_at = offsetof(struct bpf_sock_addr, user_port);
    const struct bpf_insn code[] = {
        {BPF_LDX | BPF_MEM | BPF_W, BPF_REG_2, BPF_REG_1, port_at, 0},
        {BPF_JMP | BPF_JNE, BPF_REG_2, 0, 2, htons(from)},
        {BPF_ALU64 | BPF_MOV, BPF_REG_2, 0, 0, htons(to)},
        {BPF_STX | BPF_MEM | BPF_W, BPF_REG_1, BPF_REG_2, port_at, 0},
        {BPF_ALU64 | BPF_MOV, BPF_REG_0, 0, 0, 1},
        {BPF_JMP | BPF_EXIT, 0, 0, 0, 0},
    };
    int program = BPF(BPF_PROG_LOAD, .prog_type = BPF_PROG_TYPE_CGROUP_SOCK_ADDR,
                      .insn_cnt = sizeof(code) / sizeof(*code), .insns = (uintptr_t)code,
                      .license = (uintptr_t) "", .expected_attach_type = hook);

    BPF(BPF_LINK_CREATE,
        .link_create = {.prog_fd = program, .target_fd = cgroup, .attach_type = hook});
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    int cgroup = open(argv[1], O_RDONLY | O_DIRECTORY), port = atoi(argv[2]);

    change_port(cgroup, BPF_CGROUP_INET4_CONNECT, 53, port);
    change_port(cgroup, BPF_CGROUP_INET6_CONNECT, 53, port);
    change_port(cgroup, BPF_CGROUP_UDP4_SENDMSG, 53, port);
    change_port(cgroup, BPF_CGROUP_UDP6_SENDMSG, 53, port);
    change_port(cgroup, BPF_CGROUP_UDP4_RECVMSG, port, 53);
    change_port(cgroup, BPF_CGROUP_UDP6_RECVMSG, port, 53);
    puts("attached");
    fflush(stdout);
    while (getchar() != EOF)
        ;
    return 0;
}
