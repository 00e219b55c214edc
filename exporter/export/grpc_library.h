/* gRPC's C core, loaded only when it is chosen: with what it links, it is 5 MB of resident memory.
 */
#pragma once

#include <grpc/byte_buffer.h>
#include <grpc/byte_buffer_reader.h>
#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#if __has_include(<grpc/credentials.h>)
#include <grpc/credentials.h>
#endif

#include "exporter/base/error.h"

#define GRPC_FUNCTIONS(X)                                                                          \
    X(gpr_inf_future)                                                                              \
    X(gpr_now)                                                                                     \
    X(gpr_time_add)                                                                                \
    X(gpr_time_from_millis)                                                                        \
    X(grpc_byte_buffer_destroy)                                                                    \
    X(grpc_byte_buffer_reader_destroy)                                                             \
    X(grpc_byte_buffer_reader_init)                                                                \
    X(grpc_byte_buffer_reader_readall)                                                             \
    X(grpc_call_cancel)                                                                            \
    X(grpc_call_start_batch)                                                                       \
    X(grpc_call_unref)                                                                             \
    X(grpc_channel_create)                                                                         \
    X(grpc_channel_create_call)                                                                    \
    X(grpc_channel_credentials_release)                                                            \
    X(grpc_channel_destroy)                                                                        \
    X(grpc_completion_queue_create_for_pluck)                                                      \
    X(grpc_completion_queue_destroy)                                                               \
    X(grpc_completion_queue_pluck)                                                                 \
    X(grpc_completion_queue_shutdown)                                                              \
    X(grpc_init)                                                                                   \
    X(grpc_insecure_credentials_create)                                                            \
    X(grpc_metadata_array_destroy)                                                                 \
    X(grpc_raw_byte_buffer_create)                                                                 \
    X(grpc_shutdown_blocking)                                                                      \
    X(grpc_slice_from_copied_buffer)                                                               \
    X(grpc_slice_from_static_string)                                                               \
    X(grpc_slice_str_cmp)                                                                          \
    X(grpc_slice_unref)                                                                            \
    X(grpc_ssl_credentials_create)

#define GRPC_POINTER(name) typeof(name) *name; /* NOLINT(bugprone-macro-parentheses) */

/* Empty until grpc_library_load() has succeeded. */
extern struct grpc_functions {
    GRPC_FUNCTIONS(GRPC_POINTER)
} libgrpc;

/* It sets a variable, so call it before any thread that reads one. gRPC is never unloaded. */
int grpc_library_load(struct error *error);
