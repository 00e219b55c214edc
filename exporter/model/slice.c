#include "exporter/model/slice.h"

#include <inttypes.h>
#include <openssl/sha.h>
#include <string.h>

#include "exporter/base/text.h"

static void derive(const struct trace_id *parent, const char *part, struct trace_id *ret)
{
    char id[2 * sizeof(parent->bytes) + 1], text[160];
    uint8_t hash[SHA256_DIGEST_LENGTH];

    hex_encode(id, parent->bytes, sizeof(parent->bytes));
    snprintf(text, sizeof(text), "runprobe/%s/%s", id, part);
    SHA256((const uint8_t *)text, strlen(text), hash);
    memcpy(ret->bytes, hash, sizeof(ret->bytes));
}

void slice_trace_id(const struct trace_id *run, int64_t slice, struct trace_id *ret)
{
    char part[24];

    snprintf(part, sizeof(part), "%" PRId64, slice);
    if (slice < 0)
        *ret = *run;
    else
        derive(run, part, ret);
}

void pod_trace_id(const struct trace_id *run, const char *pod_key, struct trace_id *ret)
{
    char part[80];

    snprintf(part, sizeof(part), "pod/%s", pod_key);
    derive(run, part, ret);
}
