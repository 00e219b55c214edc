/* Gives a chain its cause, and the facts that a finding will cite. */
#pragma once

#include "exporter/record/chain.h"

/* For `ns` of the loop's time. Call it for a loop's ticks in order. */
void chain_to_row(const struct scene *scene, const struct chain *chain, uint64_t ns,
                  struct wall_row *ret_row);
