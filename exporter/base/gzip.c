#include "exporter/base/gzip.h"

#define ZLIB_CONST
#include <stdbool.h>
#include <zlib.h>

#include "exporter/base/cleanup.h"

void *gzip_compress(const void *bytes, size_t size, size_t *ret_size)
{
    enum { GZIP_WINDOW_BITS = MAX_WBITS + 16, MEMORY_LEVEL = 8 };
    z_stream stream = {.next_in = bytes, .avail_in = size};

    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return NULL;
    stream.avail_out = deflateBound(&stream, size);
    AUTO(free) Bytef *packed = stream.next_out = malloc(stream.avail_out);
    bool done = packed && deflate(&stream, Z_FINISH) == Z_STREAM_END;

    *ret_size = stream.total_out;
    deflateEnd(&stream);
    return done ? TAKE(packed) : NULL;
}
