/* What a late rank did more of than its peers, by comparing its chains with theirs. */
#pragma once

#include "exporter/model/summary.h"

struct excess {
    struct wall_row chain; /* of the function in which most of it was, at its likeliest line */
    double seconds;        /* in that function; 0 if the chains show none */
    double rank_share;     /* of the pod's excess, what that rank had */
};

/* `late_s` is for how long the replica held up the rest. */
struct excess excess_of(const struct summary *summary, const struct replica *replica,
                        double late_s);
/* For each cause, how much of the replica's cost the other ranks of its pod had too. */
void excess_peers_shares(const struct replica *replica, float shares[CAUSE_COUNT]);
