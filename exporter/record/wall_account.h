/* Gives every tick of a pod's period to one loop, one chain and one class. */
#pragma once

#include "exporter/model/history.h"
#include "exporter/model/wall.h"

void wall_account(struct pod_history *pod, struct wall *wall);
