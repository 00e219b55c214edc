/* Reads the two maps that every probe has. */
#pragma once

#include "exporter/probe/probe.h"

/* Gives on_tally() what each tally gained, and frees those of cgroups that are gone. */
int tallies_read(struct probe *probe);
void tallies_forget(struct probe *probe);
/* Gives on_party() each party, and empties the map. Returns how many there were. */
size_t parties_read(struct probe *probe);
/* The entries that any hash map has now. */
size_t map_count_entries(const struct bpf_map *map);

/* Adds a tally's buckets to a histogram, and returns how many samples they hold. */
uint64_t tally_add_histogram(const struct tally *tally, struct histogram histogram,
                             struct measures *measures);
