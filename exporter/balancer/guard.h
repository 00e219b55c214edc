/*
 * Ends a restraint that its `balance` no longer tends: at once if that process has died, and within
 * `hold` if it is stopped or stuck.
 */
#pragma once

#include "exporter/balance/knobs.h"
#include "exporter/config/settings.h"

/* Forks a guard, which ends when the returned descriptor is closed. Call before any thread starts.
 */
int guard_start(const struct settings *settings, const struct knobs *knobs, struct error *error);
/* The same work until `fd` is readable, for `balance --guard` in a container or unit of its own. */
void guard_run(const char *state_dir, struct knobs *knobs, int fd);

/* `balance` must renew its lease this often. */
uint64_t guard_renewal_ns(uint64_t hold_ns);
void guard_renew(const struct knobs *knobs, uint64_t hold_ns);
