/* What a run did, apart from what slowed it. Each is null where it was not measured. */
#pragma once

#include "exporter/model/summary.h"

json_t *syscalls_json(const struct summary *summary);
json_t *activity_json(const struct summary *summary);
/* Of one report's `activity`, what the other's lacks. */
json_t *new_activity_json(const json_t *activity, const json_t *other);

enum { ACTIVITY_LISTS = 4 };

/* Each list's key, and its title. */
extern const char *const activity_lists[ACTIVITY_LISTS][2];

struct activity_text {
    char text[2048];
};

/* "curl (2), git", of at most `most` items and then how many more. "" if it has none. */
struct activity_text activity_text(const json_t *list, size_t most);
