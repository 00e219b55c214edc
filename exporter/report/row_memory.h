/* The rows of ended runs that a server has listed, for as long as their spans are unchanged. */
#pragma once

#include "exporter/report/run_row.h"

/* For one choice of namespaces and cluster. Threads may share it. */
struct row_memory;

struct row_memory *row_memory_new(void);
void row_memory_free(struct row_memory *memory);

/* `key` names the run and its stamp. False if it is not there. */
bool row_memory_recall(struct row_memory *memory, const char *key, struct run_rows *rows);
void row_memory_keep(struct row_memory *memory, const char *key, const struct run_rows *rows);
