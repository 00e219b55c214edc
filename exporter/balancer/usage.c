#include "exporter/balancer/usage.h"

#include "exporter/base/text.h"

#define RECENT_NS NS_PER_S

static struct usage look_at_io(struct workload *workload, const char *device, double length_s)
{
    const struct io_gauge before = workload->io, *now = &workload->io;
    struct device_use chosen = {0};
    uint64_t requests = 0;

    gauge_read_io(workload->path, &workload->io);
    for (size_t i = 0; i < now->count; i++) {
        struct device_use use = gauge_device_growth(&before, now, now->devices[i].number);

        requests += use.requests;
        if (device[0] ? strcmp(use.number, device) == 0 : use.requests > chosen.requests)
            chosen = use;
    }
    struct usage usage = {
        chosen.requests > 0,
        requests ? growth(before.stalled_us, now->stalled_us) * NS_PER_US / requests : 0,
        .used = (double)chosen.bytes / length_s};
    TEXT_COPY(usage.device, chosen.number);
    return usage;
}

/* It reads back what was taken from it, and more is being taken, but not by a limit of its own. */
static struct usage look_at_memory(struct workload *workload)
{
    const struct memory_gauge before = workload->memory, *now = &workload->memory;

    gauge_read_memory(workload->path, &workload->memory);
    bool loses = now->refaults > before.refaults && now->steals > before.steals &&
                 now->own_limit_hits == before.own_limit_hits;
    return (struct usage){true, loses ? LOST_PAGES_WAIT_NS : 0, .used = (double)now->cache_bytes};
}

static struct usage look_at_network(const struct egress *egress, struct workload *workload,
                                    double length_s)
{
    const struct sender before = workload->sent,
                        now = workload->sent = egress_read(egress, workload->id);
    uint64_t packets = growth(before.packets, now.packets);

    return (struct usage){
        packets > 0, packets ? growth(before.queued_us, now.queued_us) * NS_PER_US / packets : 0,
        .used = (double)growth(before.bytes, now.bytes) / length_s};
}

struct usage usage_look(struct balancer *balancer, struct workload *workload,
                        enum resource resource, const char *device, uint64_t now_ns)
{
    uint64_t length_ns = now_ns - TAKE_OR(workload->shares[resource].looked_ns, now_ns);
    double length_s = seconds_of(length_ns ?: 1);
    struct usage usage = resource == RESOURCE_IO ? look_at_io(workload, device, length_s)
                         : resource == RESOURCE_MEMORY
                             ? look_at_memory(workload)
                             : look_at_network(balancer->egress, workload, length_s);

    return length_ns < RECENT_NS ? usage : (struct usage){0};
}
