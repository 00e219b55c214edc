/* One pod's open window, container by container. Only the ledger uses this. */
#pragma once

#include "exporter/model/window.h"

enum { ACCOUNT_MAX_PARTS = 64 };

struct part {
    struct part *next;
    char container[CONTAINER_ID_SIZE];
    uint64_t cgroup;
    struct measures inbox;  /* since the last step */
    struct measures window; /* since the last window */
    struct resource_limits limits;
    double cpu_cores_at_start; /* of the window */
};

/* Finds or adds. Past ACCOUNT_MAX_PARTS, containers share a part. NULL only without memory. */
struct part *account_part(struct part **parts, const char *container, uint64_t cgroup);

/*
 * Moves the parts' measures into `window`, whose pod and times are set, and frees the parts that
 * had none.
 */
void account_close(struct part **parts, struct window *window);
void account_free(struct part **parts);
