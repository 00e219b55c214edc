/*
 * Where a thread sleeps. The probe reads the stack of only some sleeps, and each of the others
 * takes that of the latest that was most like it.
 */
#pragma once

#include "bpf/wall.h"
#include "exporter/model/history.h"

enum { REMEMBERED_SLEEPS = 12 };

struct sleep_marks {
    uint32_t signature, spot, peer;
    int length; /* in powers of four */
};

/* Starts as {0}. */
struct sleeps {
    struct sighting last_look;
    uint32_t gil_futex; /* the low half of its address */
    struct remembered_sleep {
        struct sleep_marks marks;
        struct sighting sighting;
    } * remembered; /* the last used first */
    int count;      /* at most REMEMBERED_SLEEPS */
};

/* Takes over the sighting's place. */
void sleeps_add_look(struct sleeps *sleeps, const struct sighting *sighting,
                     uint64_t first_argument);
/* The caller drops its place. */
struct sighting sleeps_sighting_of(struct sleeps *sleeps, const struct wait_sample *wait);
void sleeps_done(struct sleeps *sleeps);
