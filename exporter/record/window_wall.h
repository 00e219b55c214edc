/* Writes a window's wall account, and the costs that follow from it, into the window's sum. */
#pragma once

#include "exporter/model/window.h"

/* After the probes' totals. The classes then add up to the sum's observed time. */
void window_put_wall(const struct window *window, struct sum *sum);
