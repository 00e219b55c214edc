/* Reads what a receiver answers. A reply that cannot be read adds nothing to the outcome. */
#pragma once

#include "exporter/otlp/transport.h"

/* An Export*ServiceResponse, for its partial success. */
void reply_read_success(enum otlp_signal signal, const void *bytes, size_t size,
                        struct outcome *outcome);
/* A google.rpc.Status, for its message and delay. Returns whether it holds a RetryInfo. */
bool reply_read_status(const void *bytes, size_t size, struct outcome *outcome);
/* Either of them, as JSON. */
void reply_read_json(const char *text, size_t size, struct outcome *outcome);

/* Drops an explanation that quotes a header of ours back, since it will be logged. */
void reply_hide_secrets(const struct otlp_target *target, struct outcome *outcome);
