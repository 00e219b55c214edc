#include "exporter/probe/tallies.h"

#include <bpf/bpf.h>
#include <uthash.h>

_Static_assert(DURATION_BUCKETS == HISTOGRAM_BUCKETS &&
                   DURATION_FIRST_EXPONENT == HISTOGRAM_FIRST_EXPONENT,
               "the kernel's buckets are the exported ones");

enum { BATCH = 128 };

struct tally_reading {
    struct tally_key key;
    struct tally tally;
    UT_hash_handle hh;
};

/* Unsigned subtraction also holds across a counter's wrap. False if nothing was gained. */
static bool subtract(const struct tally *now, const struct tally *before, struct tally *growth)
{
    if (memcmp(now, before, offsetof(struct tally, events_sent)) == 0)
        return false;
    *growth = *now;
    for (int i = 0; i < TALLY_VALUES; i++)
        growth->values[i] -= before->values[i];
    for (int i = 0; i < DURATION_BUCKETS; i++)
        growth->buckets[i] -= before->buckets[i];
    growth->events_skipped -= before->events_skipped;
    return true;
}

static bool take_growth(struct probe *probe, struct tally_reading *reading, const struct tally *now)
{
    struct tally growth;

    if (!subtract(now, &reading->tally, &growth))
        return false;
    reading->tally = *now;
    struct measures *measures = probe_measures(probe, reading->key.cgroup);
    measures->events.left_out += growth.events_skipped;
    probe->events_skipped += growth.events_skipped;
    probe->type->on_tally(probe, &reading->key, &growth, measures);
    return true;
}

static struct tally_reading *reading_of(struct probe *probe, const struct tally_key *key)
{
    struct tally_reading *reading = NULL;

    HASH_FIND(hh, probe->readings, key, sizeof(*key), reading);
    if (reading || !(reading = calloc(1, sizeof(*reading))))
        return reading;
    reading->key = *key;
    HASH_ADD(hh, probe->readings, key, sizeof(*key), reading);
    if (reading->hh.tbl)
        return reading;
    free(reading);
    return NULL;
}

static void forget(struct probe *probe, struct tally_reading *reading)
{
    HASH_DEL(probe->readings, reading);
    free(reading);
}

static void read_tally(struct probe *probe, int fd, const struct tally_key *key, struct tally *now)
{
    const struct probe_sink *sink = &probe->options->sink;
    struct tally_reading *reading = reading_of(probe, key);

    if (!reading || take_growth(probe, reading, now) ||
        !sink->is_removed(sink->context, key->cgroup))
        return;
    if (bpf_map_lookup_and_delete_elem(fd, key, now) == 0) {
        take_growth(probe, reading, now);
        forget(probe, reading);
    }
}

int tallies_read(struct probe *probe)
{
    int fd = bpf_map__fd(loader_map(&probe->loader, "tallies")), result = 0;
    struct tally_key keys[BATCH];
    struct tally values[BATCH];

    for (__u32 position = 0; result == 0;) {
        __u32 count = BATCH;
        result = bpf_map_lookup_batch(fd, &position, &position, keys, values, &count, NULL);
        for (__u32 i = 0; (result == 0 || result == -ENOENT) && i < count; i++)
            read_tally(probe, fd, &keys[i], &values[i]);
    }
    probe->tally_count = HASH_COUNT(probe->readings);
    return result == -ENOENT ? 0 : result;
}

void tallies_forget(struct probe *probe)
{
    while (probe->readings)
        forget(probe, probe->readings);
}

size_t parties_read(struct probe *probe)
{
    int fd = bpf_map__fd(loader_map(&probe->loader, "parties")), result = 0;
    struct party_key keys[BATCH];
    struct party_total values[BATCH];
    size_t total = 0;

    for (__u32 position = 0; result == 0 && probe->type->on_party;) {
        __u32 count = BATCH;
        result =
            bpf_map_lookup_and_delete_batch(fd, &position, &position, keys, values, &count, NULL);
        for (__u32 i = 0; (result == 0 || result == -ENOENT) && i < count; i++, total++)
            probe->type->on_party(probe, &keys[i], &values[i],
                                  probe_measures(probe, keys[i].cgroup));
    }
    return total;
}

size_t map_count_entries(const struct bpf_map *map)
{
    AUTO(free) void *keys = calloc(BATCH, bpf_map__key_size(map));
    AUTO(free) void *values = calloc(BATCH, bpf_map__value_size(map));
    int result = keys && values ? 0 : -ENOMEM;
    size_t total = 0;

    for (__u32 position = 0; result == 0;) {
        __u32 count = BATCH;
        result = bpf_map_lookup_batch(bpf_map__fd(map), &position, &position, keys, values, &count,
                                      NULL);
        total += result == 0 || result == -ENOENT ? count : 0;
    }
    return total;
}

uint64_t tally_add_histogram(const struct tally *tally, struct histogram histogram,
                             struct measures *measures)
{
    uint64_t count = 0;

    for (int i = 0; i < DURATION_BUCKETS; i++) {
        histogram.buckets[i] = tally->buckets[i];
        count += tally->buckets[i];
    }
    histograms_add(&measures->histograms, &histogram, NULL);
    return count;
}
