/* When a replica dealt with each of its peers, since an address names a pod only for a time. */
#pragma once

#include "exporter/model/span.h"

struct contact {
    char peer[56];                         /* an address, with or without a port */
    uint64_t first_start_ns, first_end_ns; /* of the earliest span that names it */
    uint64_t end_ns;                       /* of the latest */
};

/* Starts as {0}. */
struct contacts {
    struct contact *items;
    size_t count;
};

void contacts_add_span(struct arena *arena, struct contacts *contacts, const struct span *span);
/* NULL if there is none. */
struct contact *contacts_find(const struct contacts *contacts, const char *peer);
