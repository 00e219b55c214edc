/* Names the native library that a thread is in, from the mappings that the probe has sent. */
#pragma once

#include "bpf/wall.h"
#include "exporter/model/history.h"

enum { LIBRARIES_MAX_SPACES = 1024, LIBRARIES_PER_SPACE = 24 };

/* Starts as {0}. */
struct libraries {
    struct address_space *spaces;
};

/* False if there are too many: forget them all. */
bool libraries_add(struct libraries *libraries, const struct mapping_sample *mapping);
/* Sets the sighting's library: the first of `native` that is not the C library or its like. */
void libraries_name(const struct libraries *libraries, uint64_t key,
                    const __u64 native[NATIVE_FRAMES], struct sighting *sighting);
void libraries_forget(struct libraries *libraries);
