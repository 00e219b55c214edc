/* A gRPC channel to a target, with its TLS, compression and proxy. Needs grpc_init(). */
#pragma once

#include "exporter/export/env.h"
#include "exporter/export/grpc_library.h"

/* Never NULL: a channel that cannot work fails its calls. */
grpc_channel *otlp_grpc_channel_new(const struct otlp_target *target);
