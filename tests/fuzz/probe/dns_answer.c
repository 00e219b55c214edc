/* Any server can answer a pod's lookup. */
#include "exporter/probe/peer_names.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct peer_names names = {0};

    peer_names_add(&names, 1, data, size);
    peer_names_done(&names);
    return 0;
}
