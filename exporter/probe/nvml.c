#include "exporter/probe/nvml.h"

#include <dlfcn.h>
#include <stdbool.h>

int nvml_load(struct nvml *nvml, struct error *error)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);

    if (!library)
        return error_set(error, -ENOENT,
                         "NVIDIA's libnvidia-ml.so.1 was not found; in Kubernetes, set the chart's "
                         "gpu.nodeSelector");
    bool whole = (nvml->error_text = dlsym(library, "nvmlErrorString"));
#define FIND(name, symbol, ...) whole = whole && (nvml->name = dlsym(library, #symbol));
    NVML_FUNCTIONS(FIND)
    return whole ? 0
                 : error_set(error, -ENOTSUP, "NVML is too old (%s); use driver 510 or later",
                             dlerror());
}
