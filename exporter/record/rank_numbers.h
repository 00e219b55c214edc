/* Gives each of a pod's loops the number that its launcher knows it by. */
#pragma once

#include "exporter/record/loops.h"

void loops_number(const struct pod_history *pod, const struct loops *loops);
