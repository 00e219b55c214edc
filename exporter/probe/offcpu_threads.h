/* Reads every thread's totals, with the waits that are still going on. */
#pragma once

#include "exporter/probe/offcpu_events.h"

int offcpu_threads_open(struct offcpu_reader *reader);
void offcpu_threads_read(struct probe *probe, bool last);
