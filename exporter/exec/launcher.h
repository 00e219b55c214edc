/* What the program that started `exec` says of the job, in variables. */
#pragma once

#include "mapping/identity.h"

bool launcher_sets(const char *variable);
/* The trace to link to, and for a run that the caller named, the job's place among its others. */
void launcher_describe(bool run_is_named, struct pod_identity *pod);
