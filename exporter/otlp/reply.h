/* Reads what a receiver answers. A reply that cannot be read adds nothing to the outcome. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "exporter/base/error.h"

enum otlp_signal { OTLP_TRACES, OTLP_METRICS, OTLP_SIGNAL_COUNT };

enum verdict {
    VERDICT_ACCEPTED,
    VERDICT_RETRY,     /* the receiver is away or busy */
    VERDICT_TOO_LARGE, /* or over a quota, which gRPC does not tell apart */
    VERDICT_INVALID,   /* something in the request will never be taken */
    VERDICT_REFUSED,   /* the fault may be the receiver's, the login's or the request's */
};

struct outcome {
    enum verdict verdict;
    uint64_t rejected; /* items that an accepted request lost */
    uint64_t delay_ns; /* that the server asked for before a retry */
    bool unserved;     /* the receiver has no such path or method */
    struct error why;  /* may be empty when accepted */
};

/* An Export*ServiceResponse, for its partial success. */
void reply_read_success(enum otlp_signal signal, const void *bytes, size_t size,
                        struct outcome *outcome);
/* A google.rpc.Status, for its message and delay. Returns whether it holds a RetryInfo. */
bool reply_read_status(const void *bytes, size_t size, struct outcome *outcome);
/* Either of them, as JSON. */
void reply_read_json(const char *text, size_t size, struct outcome *outcome);

/* Drops an explanation that quotes a header's value back, since it will be logged. */
void reply_hide_secret(const char *value, struct outcome *outcome);
