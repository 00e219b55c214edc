/* What the encoders of spans and metrics share. A failure is left in the arena. */
#pragma once

#include "exporter/model/attrs.h"
#include "proto/common.pb-c.h"

/* An initialised message, or NULL. */
void *encode_message(struct arena *arena, const ProtobufCMessageDescriptor *descriptor);

/* Appends a new message to the repeated `field` of `parent`, and yields it or NULL. */
#define ENCODE_APPEND(arena, parent, field, descriptor)                                            \
    ({                                                                                             \
        void *new_message = encode_message(arena, descriptor);                                     \
        void **grown = arena_grow(arena, (parent)->field, (parent)->n_##field, sizeof(void *));    \
        if (new_message && grown) {                                                                \
            grown[(parent)->n_##field++] = new_message;                                            \
            (parent)->field = (void *)grown;                                                       \
        }                                                                                          \
        grown ? new_message : NULL;                                                                \
    })

#define ENCODE_ID(id) ((ProtobufCBinaryData){sizeof((id).bytes), (uint8_t *)(id).bytes})
#define ENCODE_NO_LIMIT UINT64_MAX

/* Valid UTF-8, or a receiver refuses the whole request. NULL is empty. */
char *encode_text(struct arena *arena, const char *text);

/* Returns how many attributes were left out. */
uint32_t encode_attrs(struct arena *arena, const struct attrs *attrs, uint64_t max_count,
                      uint64_t max_length, Otlp__KeyValue ***ret_items, size_t *ret_count);
Otlp__Resource *encode_resource(struct arena *arena, const struct attrs *attrs);
Otlp__InstrumentationScope *encode_scope(struct arena *arena);
