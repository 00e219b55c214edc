/* Gives up capabilities for good. They are a thread's own, so call this before starting another. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/capability.h>

#include "exporter/base/error.h"

#define CAPABILITY(number) (UINT64_C(1) << (number))

/*
 * Keeps those of `wanted` that are held. Of BPF, SYS_ADMIN, DAC_OVERRIDE and DAC_READ_SEARCH it
 * also keeps each without which `works` fails. Sets no_new_privs.
 */
int privileges_drop(uint64_t wanted, bool (*works)(void *context), void *context,
                    struct error *error);
