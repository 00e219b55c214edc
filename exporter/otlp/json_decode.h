/* Reads spans from OTLP/JSON: a line of the store, or a reply from Jaeger or Tempo. */
#pragma once

#include "exporter/base/error.h"
#include "exporter/model/span.h"

enum { OTLP_JSON_MAX_BYTES = 32 << 20, OTLP_JSON_MAX_ATTRS = 1024 };

/*
 * Holds one span at a time, so a fault can follow the visits of earlier ones; a document that is
 * cut short yields none. Returns 0, -EBADMSG, -EMSGSIZE, -ENOMEM, or the visitor's result, which
 * leaves `error` alone.
 */
int otlp_json_decode_spans(const char *text, size_t size, span_visitor visitor, void *context,
                           struct error *error);
