/* Run ids as users type them, and what is derived from them. */
#pragma once

#include "exporter/base/error.h"
#include "mapping/identity.h"

enum { RUN_UUID_SIZE = 33, TRACE_ID_BYTES = 16 };

/*
 * Takes a uuid in any case, with or without dashes; a Polyaxon run URL or owner.project.runs.uuid,
 * which also give the owner, project and platform; or any other id, as clean text.
 */
int run_id_parse(const char *text, struct run_identity *ret, struct error *error);

/* True if `text` is a uuid, which `out` then holds as 32 lower-case hex digits. */
bool run_id_from_uuid(const char *text, char out[RUN_UUID_SIZE]);

/* The uuid itself. Any other id, and the zero uuid, give the start of their SHA-256. */
void run_id_to_trace(const char *id, uint8_t trace_id[TRACE_ID_BYTES]);

/* A random uuid. */
int run_id_generate(char id[RUN_UUID_SIZE]);

/* The run's page under `base`, which may be NULL; "" when it cannot be made or does not fit. */
void run_url(char *out, size_t size, const char *base, const struct run_identity *run);
