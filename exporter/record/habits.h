/* Learns from a period's history how a pod's threads work together, before chains are followed. */
#pragma once

#include "exporter/model/history.h"

/* Also gives each wait that timed out, or is still open, the waker that it was waiting for. */
void habits_learn(struct pod_history *pod);
