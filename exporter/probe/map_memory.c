#include "exporter/probe/map_memory.h"

#include <sys/param.h>
#include <unistd.h>

/* The kernel's own sizes, from kernel/bpf/{hashtab,bpf_lru_list,memalloc,ringbuf}.c. */
enum {
    HASH_BUCKET = 16,
    HASH_ELEMENT_HEADER = 48,
    FREE_LISTS_PER_CPU = 64,
    LRU_HELD_PER_CPU = 128, /* the map evicts to refill these, however few are in use */
    ALLOCATOR_HEADER = 8,
    ALLOCATOR_CACHE_PER_CPU = 96 * 256,
    RING_CONTROL_PAGES = 3,
};

/* One of size 1 is switched off. */
static bool is_lru_in_use(const struct bpf_map *map)
{
    return bpf_map__type(map) == BPF_MAP_TYPE_LRU_HASH && bpf_map__max_entries(map) > 1;
}

void maps_allow_for_cpus(struct bpf_object *object)
{
    struct bpf_map *map;

    bpf_object__for_each_map (map, object)
        if (is_lru_in_use(map))
            bpf_map__set_max_entries(map, bpf_map__max_entries(map) +
                                              LRU_HELD_PER_CPU * sysconf(_SC_NPROCESSORS_ONLN));
}

static uint64_t power_of_two_from(uint64_t size)
{
    return size > 1 ? 1ULL << (64 - __builtin_clzll(size - 1)) : 1;
}

static uint64_t hash_memory(const struct bpf_map *map, uint64_t cpus)
{
    uint64_t entries = bpf_map__max_entries(map);
    uint64_t element = HASH_ELEMENT_HEADER + roundup(bpf_map__key_size(map), 8) +
                       roundup(bpf_map__value_size(map), 8);

    if (is_lru_in_use(map))
        entries += LRU_HELD_PER_CPU * (cpus - sysconf(_SC_NPROCESSORS_ONLN));
    uint64_t buckets = HASH_BUCKET * power_of_two_from(entries);
    if (bpf_map__map_flags(map) & BPF_F_NO_PREALLOC)
        return buckets + entries * power_of_two_from(element + ALLOCATOR_HEADER) +
               cpus * ALLOCATOR_CACHE_PER_CPU;
    /* Each CPU has a spare element for updates. */
    return buckets + (entries + cpus) * element + cpus * FREE_LISTS_PER_CPU;
}

static uint64_t map_memory(const struct bpf_map *map, uint64_t cpus)
{
    uint64_t entries = bpf_map__max_entries(map), value = roundup(bpf_map__value_size(map), 8);

    switch (bpf_map__type(map)) {
    case BPF_MAP_TYPE_HASH:
    case BPF_MAP_TYPE_LRU_HASH:
        return hash_memory(map, cpus);
    case BPF_MAP_TYPE_PERCPU_ARRAY:
        return entries * value * cpus;
    case BPF_MAP_TYPE_RINGBUF:
        return entries + RING_CONTROL_PAGES * sysconf(_SC_PAGESIZE);
    case BPF_MAP_TYPE_STACK:
        return entries * bpf_map__value_size(map);
    default:
        return entries * value;
    }
}

uint64_t maps_memory(const struct bpf_object *object, unsigned cpus)
{
    uint64_t bytes = 0, page = sysconf(_SC_PAGESIZE);
    struct bpf_map *map;

    bpf_object__for_each_map (map, object)
        bytes += roundup(map_memory(map, cpus), page);
    return bytes;
}
