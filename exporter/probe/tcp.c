#include "bpf/tcp.h"

#include <time.h>

#include "exporter/probe/address.h"
#include "exporter/probe/tallies.h"

#include "bpf/tcp.skel.h"

static int open_tcp(struct probe *probe, const struct btf *btf)
{
    struct tcp_bpf *skeleton = LOADER_OPEN(&probe->loader, tcp);
    struct timespec jiffy = {0};

    if (!skeleton)
        return -ENOMEM;
    clock_getres(CLOCK_MONOTONIC_COARSE, &jiffy);
    skeleton->rodata->tcp_config = (struct tcp_config){
        .jiffy_ns = jiffy.tv_nsec,
        .reports_failures = kernel_tracepoint_arguments(btf, "tcp_retransmit_skb") >= 3,
    };
    return 0;
}

static void on_tally(struct probe *probe, const struct tally_key *key, const struct tally *growth,
                     struct measures *measures)
{
    const __u64 *values = growth->values;
    uint64_t *totals = measures->totals;

    (void)probe;
    if (key->kind == TCP_CONNECTIONS) {
        totals[TOTAL_TCP_CONNECTIONS] += values[TCP_OPENED];
        totals[TOTAL_TCP_REFUSED] += values[TCP_REFUSED];
        return;
    }
    totals[TOTAL_TCP_RETRANSMITTED] += values[TCP_RETRANSMITTED];
    totals[TOTAL_TCP_CONNECT] += key->kind == TCP_PHASE_CONNECT ? values[TCP_RETRANSMITTED] : 0;
    totals[TOTAL_TCP_AFTER_TIMEOUT] += values[TCP_AFTER_TIMEOUT];
    totals[TOTAL_TCP_TIMEOUTS] += values[TCP_TIMEOUTS];
    totals[TOTAL_TCP_TIMEOUT_TIME] += values[TCP_TIMEOUT_NS];
    totals[TOTAL_TCP_PROBE_TIME] += values[TCP_PROBE_NS];
    totals[TOTAL_TCP_AFFECTED] += values[TCP_SENT];
}

static void on_party(struct probe *probe, const struct party_key *key,
                     const struct party_total *party, struct measures *measures)
{
    char peer[INET6_ADDRSTRLEN];

    (void)probe;
    measures_add_row(measures, BREAKDOWN_PEERS, address_text(key->other, peer), NULL,
                     (uint64_t[ROW_COLUMNS]){party->amount});
}

static void on_event(struct probe *probe, const void *record, struct probe_event *event,
                     struct measures *measures)
{
    const struct tcp_event *retransmit = record;
    char peer[INET6_ADDRSTRLEN];

    (void)probe;
    probe_event_set_string(event, "network.peer.address",
                           address_text(retransmit->peer.address, peer));
    probe_event_set_int(event, "network.peer.port", retransmit->peer.port);
    if (retransmit->phase == TCP_CONNECTIONS) {
        event->name = "runprobe.tcp.refused";
        measures_add_event(measures, event);
        return;
    }
    event->name = event->duration_ns && retransmit->after_timeout ? "runprobe.tcp.timeout"
                                                                  : "runprobe.tcp.retransmit";
    event->severity += retransmit->segments;
    probe_event_set_int(event, "runprobe.tcp.segments", retransmit->segments);
    probe_event_set_string(event, "runprobe.tcp.phase",
                           retransmit->phase == TCP_PHASE_CONNECT ? "connect" : "established");
    probe_event_set_string(event, "runprobe.tcp.cause",
                           retransmit->after_timeout ? "timeout" : "fast");
    measures_add_event(measures, event);
}

const struct probe_type tcp_probe = {
    .needs =
        (const struct kernel_need[]){
            {"sock_cgroup_data", "cgroup", FIX_NEWER_KERNEL},
            {"btf_trace_tcp_retransmit_skb", NULL, "use a kernel built with CONFIG_BPF_EVENTS=y"},
            {0},
        },
    .ring_size = 64 * 1024,
    .tallies_per_cgroup = 1.5F,
    .parties_per_cgroup = 1,
    .event_size = sizeof(struct tcp_event),
    .open = open_tcp,
    .on_tally = on_tally,
    .on_event = on_event,
    .on_party = on_party,
};
