#include "exporter/store/card.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <sys/param.h>

#include "exporter/base/text.h"

enum { BLOCK_BYTES = 16 << 10, TEXT_SIZE = 1024 };

/* The start of a line, up to its span's `runprobe.schema`, before which the run is named. */
struct line_head {
    const char *resource, *span, *end;
};

struct text {
    char clean[TEXT_SIZE];
};

static const char *find(const char *from, const char *end, const char *text)
{
    return from ? memmem(from, end - from, text, strlen(text)) : NULL;
}

/* The first JSON value after `mark`. */
static json_t *value_after(const char *from, const char *end, const char *mark)
{
    const char *at = find(from, end, mark);

    if (!at)
        return NULL;
    at += strlen(mark);
    return json_loadb(at, end - at, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL,
                      NULL);
}

/* Only a key is followed by a comma: a value's quote is followed by its brace. */
static struct text text_of(const char *from, const char *end, const char *key_and_comma)
{
    json_auto_t *value = value_after(find(from, end, key_and_comma), end, "Value\":");
    struct text text;

    TEXT_COPY(text.clean, json_string_value(value));
    return text;
}

/* False for a line that is damaged, or whose resource fills the block. */
static bool read_head(int fd, off_t offset, char block[BLOCK_BYTES], struct line_head *ret_head)
{
    ssize_t size = pread(fd, block, BLOCK_BYTES, offset);
    const char *end = size > 0 ? memchr(block, '\n', size) ?: block + size : block;

    ret_head->resource = block;
    ret_head->span = find(block, end, "\"scopeSpans\"");
    ret_head->end = find(ret_head->span, end, "\"runprobe.schema\",");
    return ret_head->end;
}

static bool is_admitted(const struct line_head *head, const struct run_filter *filter)
{
    const char *resource = head->resource;

    return run_filter_admits(
        filter, text_of(head->span, head->end, "\"ml.run.name\",").clean,
        filter->namespaces ? text_of(resource, head->span, "\"k8s.namespace.name\",").clean : "",
        filter->cluster ? text_of(resource, head->span, "\"k8s.cluster.name\",").clean : "");
}

static off_t last_line_of(int fd, off_t size, char block[BLOCK_BYTES])
{
    off_t end = size - 1; /* before its own newline */

    while (end > 0 && size - end <= STORE_MAX_LINE_BYTES) {
        off_t start = MAX(end - BLOCK_BYTES, 0);
        ssize_t got = pread(fd, block, end - start, start);
        const char *newline = got > 0 ? memrchr(block, '\n', got) : NULL;

        if (newline)
            return start + (newline - block) + 1;
        end = start;
    }
    return MAX(end, 0);
}

bool store_card_may_match(int dir_fd, const struct store_file *file,
                          const struct run_filter *filter, struct run_hit *ret_hit)
{
    AUTO(close)
    int fd = openat(dir_fd, store_name_of(&file->run, file->slice).text,
                    O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    char block[BLOCK_BYTES];
    struct line_head head;

    *ret_hit = (struct run_hit){file->run, UINT64_MAX};
    if (fd < 0 || !read_head(fd, 0, block, &head))
        return fd >= 0 || (errno != EACCES && errno != ENOENT);
    json_auto_t *start = value_after(head.span, head.end, "\"startTimeUnixNano\":");
    if (json_is_string(start))
        ret_hit->start_ns = strtoull(json_string_value(start), NULL, 10);
    return is_admitted(&head, filter) ||
           !read_head(fd, last_line_of(fd, (off_t)file->size, block), block, &head) ||
           is_admitted(&head, filter);
}
