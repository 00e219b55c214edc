/* The order in which a full store gives up its files. */
#pragma once

#include "exporter/store/dir.h"

/* The least goes first. With no endpoint, every span counts as delivered. */
enum file_worth {
    WORTH_FINISHED,
    WORTH_LIVE_SLICE,
    WORTH_FINISHED_UNSENT,
    WORTH_LIVE_UNSENT_SLICE,
    WORTH_LIVE_TRACE, /* a live run's run trace, and the file that is being written */
};

struct ranked_file {
    struct store_file file;
    enum file_worth worth;
    uint32_t namespace;       /* a hash of its name */
    uint64_t namespace_holds; /* once the files before this one have gone */
};

/*
 * By worth; then from the namespace that holds most; then slices before run traces, the least
 * recently written first. `next` is about to be written. NULL without memory. Free the array.
 */
struct ranked_file *store_rank_files(int dir_fd, struct store_file *files, size_t count,
                                     const struct store_file *next);
