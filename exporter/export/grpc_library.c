#include "exporter/export/grpc_library.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>

struct grpc_functions libgrpc;

int grpc_library_load(struct error *error)
{
    static bool loaded;

    if (loaded)
        return 0;
    /* gRPC would print every failed handshake. It also quotes proxy URLs, with their passwords. */
    if (setenv("GRPC_VERBOSITY", "NONE", true) < 0)
        return error_no_memory(error);
    void *library = dlopen(GRPC_SONAME, RTLD_NOW);
    bool whole = library;

#define FIND(name) whole = whole && (libgrpc.name = dlsym(library, #name));
    GRPC_FUNCTIONS(FIND)
    loaded = whole;
    if (loaded)
        return 0;
    return error_set(error, -ENOENT,
                     "cannot load gRPC (%s); install it, or set "
                     "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf",
                     dlerror());
}
