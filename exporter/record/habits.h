/* Learns from a period's history how a pod's threads work together, before chains are followed. */
#pragma once

#include "exporter/model/history.h"

/* Also gives each wait that timed out, or is still open, the waker that it was waiting for. */
void habits_learn(struct pod_history *pod);
/* Whether the loop's own work alternates with its waits for workers, so that they feed it. */
bool loop_is_fed(const struct habits *habits, bool uses_pool);
