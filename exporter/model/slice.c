#include "exporter/model/slice.h"

#include <inttypes.h>
#include <openssl/sha.h>
#include <string.h>

#include "exporter/base/text.h"

void slice_trace_id(const struct trace_id *run, int64_t slice, struct trace_id *ret)
{
    char id[2 * sizeof(run->bytes) + 1], text[80];
    uint8_t hash[SHA256_DIGEST_LENGTH];

    if (slice < 0) {
        *ret = *run;
        return;
    }
    hex_encode(id, run->bytes, sizeof(run->bytes));
    int size = snprintf(text, sizeof(text), "runprobe/%s/%" PRId64, id, slice);
    SHA256((const uint8_t *)text, size, hash);
    memcpy(ret->bytes, hash, sizeof(ret->bytes));
}
