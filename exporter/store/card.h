/*
 * Who a stored run is, from the start of its file's first and last lines. It needs no index that
 * could fall behind the files, and costs the same for a run of any size.
 */
#pragma once

#include "exporter/model/run_filter.h"
#include "exporter/store/dir.h"

/*
 * False only if neither the run's first span nor its latest passes the filter, or if the file is
 * gone or another user's. Sets the hit's time.
 */
bool store_card_may_match(int dir_fd, const char *name, const struct run_filter *filter,
                          struct run_hit *ret_hit);
