/*
 * The kernel structs that probes read, with only the fields read. CO-RE finds their offsets in the
 * running kernel's BTF. A field that some kernels lack says which, and is tested before use.
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#define TASK_INTERRUPTIBLE 0x1
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_DEAD 0x80
#define TASK_NOLOAD 0x400
#define PF_EXITING 0x4
#define PF_LOCAL_THROTTLE 0x00100000
#define PF_KTHREAD 0x00200000
#define SIGNAL_GROUP_EXIT 0x4

#define REQ_OP_MASK 0xff
#define REQ_OP_READ 0
#define REQ_OP_WRITE 1

#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define S_IFCHR 0020000

#define AF_INET 2
#define AF_INET6 10
#define SOCK_STREAM 1
#define TCP_ESTABLISHED 1
#define TCP_SYN_SENT 2
#define TCP_SYN_RECV 3
#define TCP_CLOSE 7
#define TCP_LISTEN 10
#define TCP_CA_RECOVERY 3
#define TCP_CA_LOSS 4
#define ICSK_TIME_LOSS_PROBE 5

enum cgroup_subsys_id { io_cgrp_id };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct kernfs_node {
    const char *name;
    __u64 id;
};

struct cgroup_root {
    int hierarchy_id; /* 0 for cgroup v2 */
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct cgroup_subsys_state self;
    int level;
    struct kernfs_node *kn;
    struct cgroup_root *root;
};

struct css_set {
    struct cgroup_subsys_state *subsys[1];
    struct cgroup *dfl_cgrp;
};

struct rq {
    __u64 clock;
    __u64 clock_pelt;
    unsigned long lost_idle_time;
};

struct cfs_rq {
    struct rq *rq;
    int throttle_count;
    __u64 throttled_clock_pelt;
    __u64 throttled_clock_pelt_time;
    __u64 throttled_clock_self; /* 6.5, with the next */
    __u64 throttled_clock_self_time;
};

struct sched_entity {
    __u64 sum_exec_runtime;
    struct cfs_rq *cfs_rq;
};

struct sched_info {
    unsigned long pcount;
    unsigned long long run_delay;
    unsigned long long last_arrival;
    unsigned long long last_queued;
};

#ifdef __TARGET_ARCH_arm64
struct cpu_context {
    unsigned long fp;
    unsigned long sp;
};
struct thread_struct {
    struct cpu_context cpu_context;
};
struct pt_regs {
    __u64 regs[31];
    __u64 sp, pc, orig_x0;
    __s32 syscallno;
};
#define THREAD_SP thread.cpu_context.sp
#define SYSCALL_NUMBER syscallno
#define FIRST_ARGUMENT orig_x0
#define SECOND_ARGUMENT regs[1]
#define FOURTH_ARGUMENT regs[3]
#define IS_32_BIT(task) ((task)->thread_info.flags >> 22 & 1)
#define INSTRUCTION_POINTER pc
#else
struct thread_struct {
    unsigned long sp;
    unsigned long fsbase;
};
struct pt_regs {
    unsigned long di, si, r10, orig_ax, ip, sp;
};
#define THREAD_SP thread.sp
#define SYSCALL_NUMBER orig_ax
#define FIRST_ARGUMENT di
#define SECOND_ARGUMENT si
#define FOURTH_ARGUMENT r10
#define IS_32_BIT(task) ((task)->thread_info.status & 2)
#define INSTRUCTION_POINTER ip
#endif

typedef struct {
    int counter;
} atomic_t;

struct list_head {
    struct list_head *next;
};

typedef struct {
    unsigned long sig[1];
} sigset_t;

struct sigpending {
    sigset_t signal;
};

struct signal_struct {
    struct sigpending shared_pending;
    struct list_head thread_head;
    atomic_t live;
    unsigned int flags;
    int group_exit_code;
    struct mm_struct *oom_mm;
};

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1]; /* one for each level */
};

struct task_io_accounting {
    __u64 read_bytes, write_bytes; /* CONFIG_TASK_IO_ACCOUNTING */
};

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct mm_struct {
    struct file *exe_file;
    unsigned long env_start, env_end;
};

struct thread_info {
    unsigned long flags;
    __u32 status; /* x86 */
};

typedef struct {
    __u32 val;
} kuid_t;

struct cred {
    kuid_t uid, euid;
};

struct linux_binprm {
    const char *filename;
};

struct task_struct {
    struct thread_info thread_info;
    const struct cred *cred;
    sigset_t blocked;
    struct sigpending pending;
    unsigned int __state;
    void *stack;
    int nr_cpus_allowed;
    struct list_head tasks, thread_node;
    struct task_struct *real_parent;
    int *clear_child_tid;
    __u64 utime, stime;
    __u64 self_exec_id;
    struct files_struct *files;
    struct mm_struct *mm;
    struct task_io_accounting ioac;
    unsigned int flags;
    struct sched_entity se;
    struct sched_info sched_info;
    bool throttled; /* 6.18: a quota stops each task on its way back to user space */
    int exit_code;
    unsigned int in_iowait : 1;
    unsigned int in_memstall : 1; /* CONFIG_PSI */
    int pid;
    int tgid;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    __u64 start_time;
    char comm[16];
    struct signal_struct *signal;
    struct css_set *cgroups;
    struct thread_struct thread;
};

struct file_system_type {
    int fs_flags;
};

struct super_block {
    struct file_system_type *s_type;
    unsigned long s_flags;
    unsigned long s_magic;
};

struct inode {
    unsigned short i_mode;
    unsigned int i_nlink;
    struct super_block *i_sb;
};

struct qstr {
    const unsigned char *name;
};

struct dentry {
    struct qstr d_name;
};

struct path {
    struct dentry *dentry;
};

struct file {
    struct path f_path;
    struct inode *f_inode;
    void *private_data;
};

struct vm_area_struct {
    unsigned long vm_start, vm_end;
    struct file *vm_file;
};

struct wait_queue_entry {
    void *private;
};

struct poll_table_entry {
    struct file *filp;
    struct wait_queue_entry wait;
};

struct poll_wqueues {
    struct task_struct *polling_task;
    int inline_index;
    struct poll_table_entry inline_entries[9];
};

struct rb_node {
    struct rb_node *rb_right, *rb_left;
};

struct rb_root {
    struct rb_node *rb_node;
};

struct rb_root_cached {
    struct rb_root rb_root;
};

struct eventpoll {
    struct list_head rdllist;
    struct rb_root_cached rbr;
};

/* It begins with its rb_node, and `ffd`, whose type has had two names, with its file. */
struct epitem {
    struct list_head rdllink;
    struct {
        struct file *file;
    } ffd;
};

struct address_space {
    struct inode *host;
};

struct page {
    struct address_space *mapping;
};

struct blkcg {
    struct cgroup_subsys_state css;
};

struct blkcg_gq {
    struct blkcg *blkcg;
};

struct bvec_iter {
    unsigned int bi_size;
};

struct gendisk {
    char disk_name[32];
    __u64 diskseq;
};

struct block_device {
    struct gendisk *bd_disk;
};

struct bio {
    struct bio *bi_next;
    struct block_device *bi_bdev;
    struct bvec_iter bi_iter;
    struct blkcg_gq *bi_blkg;
};

struct request_queue {
    struct gendisk *disk;
};

struct request {
    struct request_queue *q;
    unsigned int cmd_flags;
    unsigned int __data_len;
    struct bio *bio;
    struct block_device *part; /* set, with the next, if the disk keeps I/O statistics */
    __u64 start_time_ns;
    __u64 io_start_time_ns; /* 0 unless something on the queue wants statistics */
    void *end_io;
};

struct in6_addr {
    union {
        __u32 u6_addr32[4];
    } in6_u;
};

struct sock_common {
    __be32 skc_daddr, skc_rcv_saddr;
    __u16 skc_num;
    __be16 skc_dport;
    unsigned short skc_family;
    volatile unsigned char skc_state;
    struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr; /* CONFIG_IPV6 */
};

struct sock_cgroup_data {
    struct cgroup *cgroup;
};

struct sk_buff_head {
    __u32 qlen;
};

struct sock {
    struct sock_common __sk_common;
    struct sk_buff_head sk_receive_queue;
    int sk_err;
    unsigned long sk_max_pacing_rate;
    struct sock_cgroup_data sk_cgrp_data;
};

struct socket {
    short type;
    struct sock *sk;
};

struct timer_list {
    unsigned long expires;
};

struct request_sock {
    struct sock_common __req_common;
};

struct inet_connection_sock {
    struct timer_list icsk_delack_timer;
    struct {
        __u32 lrcvtime;
    } icsk_ack;
    __u32 icsk_rto;
    __u32 icsk_rto_min;
    __u8 icsk_ca_state : 5;
    __u8 icsk_pending;
};

struct tcp_sock {
    __u32 segs_out, data_segs_out, data_segs_in, rcv_ooopack;
    __u32 lsndtime, rcv_wup, copied_seq;
    __u64 tcp_wstamp_ns; /* when it last sent anything */
    __u8 nonagle : 4;
    __u8 bpf_sock_ops_cb_flags;
    __u32 total_retrans;
    __u32 packets_out;
    __u32 srtt_us; /* times 8 */
};

struct sk_buff {
    char cb[48];
};

struct tcp_skb_cb {
    __u16 tcp_gso_segs;
};

#pragma clang attribute pop
