/* The names of the store's files: run-TRACE_ID.jsonl and slice-TRACE_ID-NUMBER.jsonl. */
#pragma once

#include "exporter/model/slice.h"

struct store_name {
    char text[72];
};

struct store_name store_name_of(const struct trace_id *run, int64_t slice);
/* True only for a name that store_name_of() makes. */
bool store_name_parse(const char *name, struct trace_id *ret_run, int64_t *ret_slice);
