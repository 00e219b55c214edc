/* The floor: programs that do nothing, on context switches and on a cgroup's packets. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static void attach(const char *name, enum bpf_prog_type type, enum bpf_attach_type hook, int cgroup)
{
    const struct bpf_insn code[] = {
        {BPF_ALU64 | BPF_MOV, BPF_REG_0, 0, 0, type == BPF_PROG_TYPE_CGROUP_SKB},
        {BPF_JMP | BPF_EXIT, 0, 0, 0, 0},
    };
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = hook);

    if (type == BPF_PROG_TYPE_TRACING)
        options.attach_btf_id = libbpf_find_vmlinux_btf_id("sched_switch", hook);
    int program = bpf_prog_load(type, name, "GPL", code, sizeof(code) / sizeof(*code), &options);
    if (program < 0 || bpf_link_create(program, cgroup, hook, NULL) < 0)
        err(1, "cannot attach %s", name);
}

int main(int argc, char **argv)
{
    int cgroup = argc == 2 ? open(argv[1], O_RDONLY | O_DIRECTORY) : -1;

    if (cgroup < 0)
        errx(2, "usage: empty_probe CGROUP_DIR");
    attach("empty_switch", BPF_PROG_TYPE_TRACING, BPF_TRACE_RAW_TP, 0);
    attach("empty_ingress", BPF_PROG_TYPE_CGROUP_SKB, BPF_CGROUP_INET_INGRESS, cgroup);
    attach("empty_egress", BPF_PROG_TYPE_CGROUP_SKB, BPF_CGROUP_INET_EGRESS, cgroup);
    puts("attached");
    fflush(stdout);
    pause();
    return 0;
}
