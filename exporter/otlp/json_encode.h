/*
 * Any of our OTLP messages as OTLP/JSON, from its descriptor. Not through jansson, with which the
 * same walk takes five times as long (188 us against 35 for a span of 8 KB), for every stored span.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>

/* One line with its newline, to be freed. Returns 0 or -ENOMEM. */
int otlp_json_encode(const ProtobufCMessage *message, char **ret_line, size_t *ret_size);
