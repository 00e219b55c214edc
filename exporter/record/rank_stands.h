/* Where a pod's ranks stand once none of them moves, and which of them ended first. */
#pragma once

#include "exporter/model/wall.h"
#include "exporter/record/chain.h"

/* For each loop at each tick. */
void stands_note_tick(const struct scene *scene, const struct chain *chain);
/* With the loops of the period's last tick, before their turns are taken from them. */
void stands_add(const struct scene *scene, const struct loops *loops, struct wall *wall);
void ranks_add_first_end(struct pod_history *pod, struct wall *wall);
