/* Any span that the decoder yields must be stored, and read back as the same line. */
#include <assert.h>
#include <string.h>

#include "exporter/otlp/encode.h"
#include "exporter/otlp/json_decode.h"
#include "exporter/otlp/json_encode.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int encode_line(void *ret_line, const struct span *span)
{
    AUTO_ARENA arena = {0};
    size_t size;

    return otlp_json_encode(encode_span(&arena, span, NULL), ret_line, &size);
}

static int check_round_trip(void *context, const struct span *span)
{
    AUTO(free) char *first = NULL;
    AUTO(free) char *second = NULL;

    (void)context;
    if (encode_line(&first, span) < 0)
        abort();
    otlp_json_decode_spans(first, strlen(first), encode_line, &second, NULL);
    assert(second && strcmp(first, second) == 0);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    otlp_json_decode_spans((const char *)data, size, check_round_trip, NULL, NULL);
    return 0;
}
