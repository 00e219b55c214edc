/*
 * Who a stored run is, from the start of its file's first and last lines. It needs no index that
 * could fall behind the files, and costs the same for a run of any size.
 */
#pragma once

#include "exporter/model/run_filter.h"
#include "exporter/store/dir.h"

struct store_card {
    uint64_t start_ns; /* of the first span; UINT64_MAX if that cannot be read */
    bool is_legible;
    struct run_labels first, last;
};

/*
 * Reads what the filter needs, or with NULL what any filter would. The text is in `arena`. False if
 * the file is gone, is another user's or is no plain file.
 */
bool store_card_read(int dir_fd, const char *name, const struct run_filter *filter,
                     struct arena *arena, struct store_card *ret_card);

/* False only if neither the run's first span nor its latest passes the filter. */
bool store_card_may_match(const struct store_card *card, const struct run_filter *filter);
