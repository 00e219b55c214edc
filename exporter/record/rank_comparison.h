/* Compares a period's loops, to find the one that the others waited for, and what kept it. */
#pragma once

#include "exporter/model/wall.h"
#include "exporter/record/chain.h"

/* Starts as {0}. Only ticks at which no rank was starting up are compared. */
struct rank_comparison {
    struct seat {
        const struct thread_history *loop;
        uint32_t ticks_at_own_work, ticks_waiting;
    } seats[WALL_MAX_RANKS];
    size_t seat_count;
    struct spot *spots;
};

/* `chains` has one for each of the loops. False if the tick was not compared. */
bool comparison_add_tick(struct rank_comparison *comparison, const struct loops *loops,
                         const struct chain *chains);
/* The one that waited least. NULL if there are no loops. */
struct thread_history *comparison_latest(const struct rank_comparison *comparison,
                                         const struct loops *loops);
/* For how many more ticks the median of the other ranks waited. */
uint32_t comparison_lead(const struct rank_comparison *comparison,
                         const struct thread_history *loop);
/* The time of the average other rank in the chain's class and line, as a share of the loop's. */
double comparison_peers_share(const struct rank_comparison *comparison, const struct chain *chain);
void comparison_done(struct rank_comparison *comparison);
