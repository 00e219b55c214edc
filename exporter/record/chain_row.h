/* Gives a chain its cause, and the facts that a finding will cite. */
#pragma once

#include "exporter/record/chain.h"

/* Whether the loop's own work alternates with its waits for workers, so that they feed it. */
bool loop_is_fed(const struct habits *habits, bool uses_pool);
/* For `ns` of the loop's time. Call it for a loop's ticks in order. */
void chain_to_row(const struct scene *scene, const struct chain *chain, uint64_t ns,
                  struct wall_row *ret_row);
