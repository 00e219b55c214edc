#include "bpf/dns.h"

#include "exporter/base/clock.h"
#include "exporter/probe/address.h"
#include "exporter/probe/dns_text.h"
#include "exporter/probe/tallies.h"

#include "bpf/dns.skel.h"

static const char *const outcome_names[DNS_OUTCOMES] = {
    "ok", "nxdomain", "servfail", "refused", "timeout", "other",
};

static int open_dns(struct probe *probe, const struct btf *btf)
{
    struct dns_bpf *skeleton = LOADER_OPEN(&probe->loader, dns);

    (void)btf;
    if (!skeleton)
        return -ENOMEM;
    skeleton->rodata->sends_answers = probe->options->enabled[SIGNAL_WALL];
    return 0;
}

static int on_answer(void *names, void *record, size_t size)
{
    const struct dns_answer *answer = record;

    (void)size;
    peer_names_add(names, answer->cgroup, answer->bytes, answer->size);
    return 0;
}

static int prepare(struct probe *probe)
{
    const struct dns_bpf *skeleton = probe->loader.skeleton;

    probe->state = probe->peer_names; /* so that it is closed */
    probe->peer_names->other_servers = skeleton->bss->other_servers;
    return loader_add_ring(&probe->loader, "answers", on_answer, probe->peer_names);
}

static void close_dns(struct probe *probe)
{
    probe->peer_names->other_servers = NULL;
}

static void on_tally(struct probe *probe, const struct tally_key *key, const struct tally *growth,
                     struct measures *measures)
{
    const __u64 *values = growth->values;
    uint64_t *totals = measures->totals;
    uint64_t count = tally_add_histogram(
        growth,
        (struct histogram){HISTOGRAM_DNS, outcome_names[key->kind], .sum_ns = values[DNS_NS]},
        measures);

    (void)probe;
    totals[TOTAL_DNS_QUERIES] += count;
    totals[TOTAL_DNS_TIME] += values[DNS_NS];
    totals[TOTAL_DNS_WAIT] += values[DNS_WAIT_NS];
    totals[TOTAL_DNS_SEARCHES] += values[DNS_SEARCHES];
    totals[TOTAL_DNS_SEARCH_MISSES] += values[DNS_SEARCH_MISSES];
    totals[TOTAL_DNS_SEARCH_WAIT] += values[DNS_SEARCH_WAIT_NS];
    totals[TOTAL_DNS_TIMEOUT_WAIT] += values[DNS_UNANSWERED_WAIT_NS];
    if (key->kind == DNS_TIMEOUT)
        totals[TOTAL_DNS_TIMEOUTS] += count;
    else if (key->kind == DNS_NXDOMAIN)
        totals[TOTAL_DNS_NXDOMAIN] += count;
    else if (key->kind == DNS_SERVFAIL || key->kind == DNS_REFUSED)
        totals[TOTAL_DNS_FAILURES] += count;
}

static void on_event(struct probe *probe, const void *record, struct probe_event *event,
                     struct measures *measures)
{
    static const char *const names[DNS_OUTCOMES] = {
        [DNS_OK] = "runprobe.dns.slow",         [DNS_NXDOMAIN] = "runprobe.dns.nxdomain",
        [DNS_SERVFAIL] = "runprobe.dns.failed", [DNS_REFUSED] = "runprobe.dns.failed",
        [DNS_TIMEOUT] = "runprobe.dns.timeout", [DNS_OTHER] = "runprobe.dns.failed",
    };
    const struct dns_message *query = &((const struct dns_event *)record)->query;
    char name[DNS_NAME_TEXT_SIZE], type[DNS_TYPE_TEXT_SIZE], server[INET6_ADDRSTRLEN];

    (void)probe;
    event->name = names[query->outcome];
    dns_name_text(&query->head, name);
    probe_event_set_string(event, "dns.question.name", name);
    probe_event_set_string(event, "runprobe.dns.type", dns_type_text(&query->head, type));
    probe_event_set_string(event, "runprobe.dns.outcome", outcome_names[query->outcome]);
    probe_event_set_string(event, "network.peer.address",
                           address_text(query->server.address, server));
    probe_event_set_string(event, "network.transport", query->over_tcp ? "tcp" : "udp");
    measures_add_event(measures, event);
}

static void sweep(struct probe *probe, bool last)
{
    const struct dns_bpf *skeleton = probe->loader.skeleton;

    loader_run(skeleton->progs.rp_dns_sweep, last);
}

static bool tick(struct probe *probe)
{
    if (probe->ticks % (DNS_TIMEOUT_NS / NS_PER_S) == 0)
        sweep(probe, false);
    return false;
}

const struct probe_type dns_probe = {
    .needs =
        (const struct kernel_need[]){
            {"bpf_cgroup_link", NULL, "use a kernel built with CONFIG_CGROUP_BPF=y"},
            {"sock_cgroup_data", "cgroup", FIX_NEWER_KERNEL},
            {0},
        },
    .needs_net_admin = true,
    .ring_size = 128 * 1024,
    .tallies_per_cgroup = 1,
    .event_size = sizeof(struct dns_event),
    .open = open_dns,
    .on_tally = on_tally,
    .on_event = on_event,
    .prepare = prepare,
    .tick = tick,
    .read = sweep,
    .close = close_dns,
};
