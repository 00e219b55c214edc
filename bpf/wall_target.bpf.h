/*
 * What a sleeping thread waits on. Its registers and its kernel stack stay as they are until it
 * runs, so this is asked only of the few waits that cover a tick, and it reads no user memory.
 */
#pragma once

#include "bpf/calls.h"
#include "bpf/socket.bpf.h"
#include "bpf/wall_ring.bpf.h"

#define KNOWN_PEERS 4096
#define JUST_NOW_NS (10 * NS_PER_MS)
#define POLLED_FILES 9
#define EPOLL_FILES 16
#define POLL_TABLE_WITHIN_WORDS 256
#define SEGMENTS_OF_FIRST_REQUEST 4

struct peer_up {
    __u64 key;
    __u64 since_ns; /* when it first accepted a connection */
};

BPF_TABLE(peers_up, BPF_MAP_TYPE_ARRAY, __u32, struct peer_up, KNOWN_PEERS, 0);

static __u8 poll_table_words[16]; /* by call: where its last was found */

static __always_inline __u8 describe_tcp(struct tcp_sock *tcp, struct wait_target *target)
{
    struct inet_connection_sock *connection = (void *)tcp;
    __u32 now = bpf_jiffies64(), sent_at = BPF_CORE_READ(tcp, lsndtime);
    __u32 sent = BPF_CORE_READ(tcp, data_segs_out);
    __u32 since_ack_timer = now - BPF_CORE_READ(connection, icsk_delack_timer.expires);
    /* Its timer has just run out, or it has just acknowledged only what it had already read. */
    bool delayed_ack = since_ack_timer <= 2 ||
                       (BPF_CORE_READ(tcp, rcv_wup) == BPF_CORE_READ(tcp, copied_seq) &&
                        bpf_ktime_get_ns() - BPF_CORE_READ(tcp, tcp_wstamp_ns) < JUST_NOW_NS);

    target->retransmitted = BPF_CORE_READ(tcp, total_retrans);
    target->out_of_order = BPF_CORE_READ(tcp, rcv_ooopack);
    target->segments_in = BPF_CORE_READ(tcp, data_segs_in);
    target->round_trip_us = BPF_CORE_READ(tcp, srtt_us) / 8;
    target->sent_ago = now - sent_at;
    return (!sent && !target->segments_in) * TARGET_CONNECTING |
           (sent <= SEGMENTS_OF_FIRST_REQUEST) * TARGET_NEW |
           (BPF_CORE_READ_BITFIELD_PROBED(tcp, nonagle) & 1) * TARGET_NODELAY |
           delayed_ack * TARGET_ACK_WAS_DELAYED |
           ((__s32)(sent_at - BPF_CORE_READ(connection, icsk_ack.lrcvtime)) > 0) *
               TARGET_OWED_REPLY;
}

/* Leaves all but `call`, `signature` and `listening_port` as they are for that file. */
__noinline int describe_file(__u64 address, struct wait_target *target)
{
    struct file *file = (struct file *)address;
    __u32 type = BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT;

    if (!target)
        return 0;
    target->kind = type == S_IFCHR ? TARGET_DEVICE : TARGET_LOCAL;
    target->flags = 0;
    if (type != S_IFSOCK)
        return 0;
    struct socket *socket = BPF_CORE_READ(file, private_data);
    struct sock *sk = BPF_CORE_READ(socket, sk);
    struct sock_common *common = (void *)sk;
    __u16 family = BPF_CORE_READ(common, skc_family);
    bool is_inet = family == AF_INET || family == AF_INET6;

    target->local_port = is_inet ? BPF_CORE_READ(common, skc_num) : 1;
    if (BPF_CORE_READ(common, skc_state) == TCP_LISTEN) {
        target->kind = TARGET_LISTENER;
        target->listening_port = target->local_port;
    } else if (is_inet) {
        target->peer = (struct endpoint){};
        read_peer(common, &target->peer);
        target->kind = BPF_CORE_READ(socket, type) == SOCK_STREAM ? TARGET_TCP : TARGET_UDP;
        target->flags = (target->kind == TARGET_TCP ? describe_tcp((void *)sk, target) : 0) |
                        is_own_address(common, &target->peer) * TARGET_LOOPBACK |
                        (BPF_CORE_READ(sk, sk_receive_queue.qlen) != 0) * TARGET_READY;
    }
    return 0;
}

/* Of several files, a socket stands for the wait only if something is due on it. */
__noinline __u32 claim_of_file(__u64 file, struct wait_target *target)
{
    if (!target || !file)
        return 0;
    describe_file(file, target);
    if (target->kind < TARGET_TCP)
        return 2;
    if (target->flags & TARGET_READY)
        return 4;
    bool is_due = target->flags & (TARGET_CONNECTING | TARGET_OWED_REPLY) ||
                  (target->kind == TARGET_UDP && target->peer.port);
    return is_due ? 3 : 1;
}

/* The best claim and its file, in one word, so that choosing takes no branch. */
static __always_inline __u64 better_claim(__u64 best, __u64 file, struct wait_target *target)
{
    __u64 claim = (__u64)claim_of_file(file, target) << 60 | file >> 4;
    __u64 is_better = (__s64)(best - claim) >> 63;

    barrier_var(is_better);
    return best ^ ((best ^ claim) & is_better);
}

static __always_inline __u64 file_of_claim(__u64 claim, __u64 any_file)
{
    return claim << 4 | (any_file & 0xf);
}

/* A struct poll_wqueues names its task, and its first entry points back to it. */
__noinline int is_poll_table(__u64 address, __u64 task)
{
    struct poll_wqueues *table = (struct poll_wqueues *)address;

    return (__u64)BPF_CORE_READ(table, polling_task) == task &&
           (__u64)BPF_CORE_READ(table, inline_entries[0].wait.private) == address;
}

__noinline __u64 find_poll_table(__u64 task, __u64 call)
{
    __u8 *last = &poll_table_words[call % sizeof(poll_table_words)];
    __u64 top = BPF_CORE_READ((struct task_struct *)task, THREAD_SP), word = *last;

    if (is_poll_table(top + 8 * word, task))
        return top + 8 * word;
    for (word = 0; word < POLL_TABLE_WITHIN_WORDS; word++) {
        if (is_poll_table(top + 8 * word, task)) {
            *last = word;
            return top + 8 * word;
        }
    }
    return 0;
}

__noinline int describe_poll(__u64 task, struct wait_target *target)
{
    if (!target)
        return 0;
    struct poll_wqueues *table = (struct poll_wqueues *)find_poll_table(task, target->call);
    __u64 first = (__u64)table + bpf_core_field_offset(struct poll_wqueues, inline_entries) +
                  bpf_core_field_offset(struct poll_table_entry, filp);
    __u64 size = bpf_core_type_size(struct poll_table_entry), best = 0;

    if (!table)
        return 0;
    __u32 count = BPF_CORE_READ(table, inline_index);
    for (__u32 i = 0; i < POLLED_FILES && i < count; i++)
        best = better_claim(best, kernel_word(first + i * size), target);
    describe_file(file_of_claim(best, kernel_word(first)), target);
    if (count > 1 && best >> 60 == 1)
        target->kind = TARGET_NONE;
    return 0;
}

static __always_inline __u64 file_of_item(__u64 item)
{
    return item ? kernel_word(item + bpf_core_field_offset(struct epitem, ffd)) : 0;
}

/* Each bit of `place` but its highest is a turn, from the root down. */
__noinline __u64 file_in_tree(__u64 item, __u64 place)
{
    for (int turn = 0; (1 << turn) < EPOLL_FILES && place > 1 && item; turn++, place >>= 1)
        item = (__u64)(place & 1 ? BPF_CORE_READ((struct rb_node *)item, rb_right)
                                 : BPF_CORE_READ((struct rb_node *)item, rb_left));
    return file_of_item(item);
}

/* The top of the tree is looked through for a listener, and a file that is ready wins. */
__noinline int describe_epoll(__u64 file, struct wait_target *target)
{
    struct eventpoll *epoll = BPF_CORE_READ((struct file *)file, private_data);
    __u64 root = (__u64)BPF_CORE_READ(epoll, rbr.rb_root.rb_node), best = 0;
    __u64 head = (__u64)epoll + bpf_core_field_offset(struct eventpoll, rdllist);
    __u64 ready = kernel_word(head);

    if (!target || !root)
        return 0;
    for (__u64 place = 1; place < EPOLL_FILES; place++)
        best = better_claim(best, file_in_tree(root, place), target);
    if (ready != head)
        describe_file(file_of_item(ready - bpf_core_field_offset(struct epitem, rdllink)), target);
    else if (best >> 60 > 1)
        describe_file(file_of_claim(best, file), target);
    else
        target->kind = TARGET_NONE;
    return 0;
}

static __always_inline __u64 file_of_descriptor(struct task_struct *task, __u32 descriptor)
{
    struct fdtable *table = BPF_CORE_READ(task, files, fdt);

    return descriptor < BPF_CORE_READ(table, max_fds)
               ? kernel_word((__u64)BPF_CORE_READ(table, fd) + 8ULL * descriptor)
               : 0;
}

/* `target` starts as zeros. `registers` are the task's from user space. */
__noinline int describe_target(__u64 task, __u64 registers, struct wait_target *target)
{
    struct pt_regs *user = (struct pt_regs *)registers;

    if (!target)
        return 0;
    target->call = (__s32)BPF_CORE_READ(user, SYSCALL_NUMBER);
    target->signature =
        signature_of(BPF_CORE_READ(user, sp), BPF_CORE_READ(user, INSTRUCTION_POINTER));
    target->first_argument = BPF_CORE_READ(user, FIRST_ARGUMENT);
    enum call_kind kind = kind_of_call(target->call);
    /* A poll of no files is a sleep, and has no table to look for. */
    if (kind == CALL_POLL)
        return target->first_argument || target->call == __NR_restart_syscall
                   ? describe_poll(task, target)
                   : 0;
    __u64 file = kind == CALL_EPOLL || kind == CALL_ON_FILE
                     ? file_of_descriptor((void *)task, BPF_CORE_READ(user, FIRST_ARGUMENT))
                     : 0;
    if (!file)
        return 0;
    return kind == CALL_EPOLL ? describe_epoll(file, target) : describe_file(file, target);
}

static __always_inline void note_if_peer_was_up(struct wait_target *target, __u64 cgroup,
                                                __u64 waited_ns)
{
    if (!(target->flags & TARGET_CONNECTING))
        return;
    __u64 key = key_of_peer(cgroup, &target->peer);
    const struct peer_up *up = cached(&peers_up, key, KNOWN_PEERS);
    if (up && up->key == key && up->since_ns + waited_ns < bpf_ktime_get_ns())
        target->flags |= TARGET_WAS_UP;
}

SEC("tp_btf/inet_sock_set_state")
int rp_wall_peer_up(__u64 *ctx)
{
    struct sock *sk = (struct sock *)ctx[0];

    if ((int)ctx[1] != TCP_SYN_SENT || (int)ctx[2] != TCP_ESTABLISHED)
        return 0;
    __u64 cgroup = watched_id(sk->sk_cgrp_data.cgroup);
    struct endpoint peer = {};
    if (!cgroup)
        return 0;
    read_peer(&sk->__sk_common, &peer);
    __u64 key = key_of_peer(cgroup, &peer);
    struct peer_up *up = cached(&peers_up, key, KNOWN_PEERS);
    if (up && up->key != key)
        *up = (struct peer_up){key, bpf_ktime_get_ns()};
    return 0;
}
