/* Where one run's time differs from another's, and the sentence that says so. */
#pragma once

#include <jansson.h>

/* An object with a comparison's "summary", "per", "this_s", "other_s" and "changes". */
json_t *compare_time(const json_t *report, const json_t *other);
