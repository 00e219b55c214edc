/* What a signal's reader is made of. A new signal is a BPF file, a reader and a row in probes.c. */
#pragma once

#include "exporter/probe/kernel_support.h"
#include "exporter/probe/loader.h"
#include "exporter/probe/peer_names.h"
#include "exporter/probe/sink.h"

struct probe {
    const struct probe_type *type;
    const struct probe_options *options;
    struct loader loader;
    struct peer_names *peer_names; /* shared by all */
    bool with_wall;                /* the wall account is on */
    struct tally_reading *readings;
    size_t tally_count;
    uint64_t events_skipped;
    uint64_t parties_read; /* of the loader's `parties_added` */
    uint64_t ring_cpu_ns;  /* spent on reading its rings */
    uint64_t ticks;
    uint64_t window; /* counts up at each boundary */
    void *state;     /* the reader's own */
};

/* Those after `on_event` may be NULL. */
struct probe_type {
    const struct kernel_need *needs;
    bool needs_net_admin;
    uint32_t ring_size;
    float tallies_per_cgroup, parties_per_cgroup;
    size_t event_size;
    /* Opens the object and sets what must be set before it is loaded. */
    int (*open)(struct probe *probe, const struct btf *btf);
    /* `growth` is what the tally gained since it was last read. */
    void (*on_tally)(struct probe *probe, const struct tally_key *key, const struct tally *growth,
                     struct measures *measures);
    /* `event` has its times; the reader names it, fills it and adds it to `measures`. */
    void (*on_event)(struct probe *probe, const void *record, struct probe_event *event,
                     struct measures *measures);
    void (*on_party)(struct probe *probe, const struct party_key *key,
                     const struct party_total *party, struct measures *measures);
    /* Between loading and attaching. */
    int (*prepare)(struct probe *probe);
    /* Once attached. */
    void (*start)(struct probe *probe);
    /* Once a second. True to ask for a reading soon. */
    bool (*tick)(struct probe *probe);
    /* Before the tallies are read. `last` is for the final reading. */
    void (*read)(struct probe *probe, bool last);
    /* After the events are. */
    void (*after_read)(struct probe *probe, bool last);
    void (*close)(struct probe *probe);
};

extern const struct probe_type dns_probe, tcp_probe, offcpu_probe, block_probe, process_probe,
    activity_probe, syscalls_probe;

static inline struct measures *probe_measures(const struct probe *probe, uint64_t cgroup)
{
    return probe->options->sink.measures_of(probe->options->sink.context, cgroup);
}
