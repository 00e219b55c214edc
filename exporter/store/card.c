#include "exporter/store/card.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <sys/param.h>

enum { USUAL_HEAD_BYTES = 4 << 10, BLOCK_BYTES = 16 << 10 };

/* The start of a line, up to its span's `runprobe.schema`, before which the run is named. */
struct line_head {
    const char *resource, *span, *end;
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
static const char *text_of(const char *from, const char *end, const char *key_and_comma,
                           struct arena *arena)
{
    json_auto_t *value = value_after(find(from, end, key_and_comma), end, "Value\":");

    return arena_text(arena, json_string_value(value) ?: "");
}

static bool read_head_within(int fd, off_t offset, char *block, size_t most,
                             struct line_head *ret_head)
{
    ssize_t size = pread(fd, block, most, offset);
    const char *end = size > 0 ? memchr(block, '\n', size) ?: block + size : block;

    ret_head->resource = block;
    ret_head->span = find(block, end, "\"scopeSpans\"");
    ret_head->end = find(ret_head->span, end, "\"runprobe.schema\",");
    return ret_head->end;
}

/* False for a line that is damaged, or whose resource fills the block. */
static bool read_head(int fd, off_t offset, char block[BLOCK_BYTES], struct line_head *ret_head)
{
    return read_head_within(fd, offset, block, USUAL_HEAD_BYTES, ret_head) ||
           read_head_within(fd, offset, block, BLOCK_BYTES, ret_head);
}

static struct run_labels labels_of(const struct line_head *head, const struct run_filter *filter,
                                   struct arena *arena)
{
    struct run_labels run = {0};

    if (!filter || filter->words || filter->id_prefix)
        run.id = text_of(head->span, head->end, "\"ml.run.id\",", arena);
    if (!filter || filter->words || filter->name)
        run.name = text_of(head->span, head->end, "\"ml.run.name\",", arena);
    if (!filter || filter->words)
        run.project = text_of(head->span, head->end, "\"ml.run.project\",", arena);
    if (!filter || filter->namespaces)
        run.namespace = text_of(head->resource, head->span, "\"k8s.namespace.name\",", arena);
    if (!filter || filter->cluster)
        run.cluster = text_of(head->resource, head->span, "\"k8s.cluster.name\",", arena);
    return run;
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

bool store_card_read(int dir_fd, const char *name, const struct run_filter *filter,
                     struct arena *arena, struct store_card *ret_card)
{
    AUTO(close)
    int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    char block[BLOCK_BYTES];
    struct line_head head;
    struct stat status;

    *ret_card = (struct store_card){.start_ns = UINT64_MAX};
    if (fd < 0)
        return errno != EACCES && errno != ENOENT && errno != ELOOP && errno != ENXIO;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    if (!read_head(fd, 0, block, &head))
        return true;
    json_auto_t *start = value_after(head.span, head.end, "\"startTimeUnixNano\":");
    if (json_is_string(start))
        ret_card->start_ns = strtoull(json_string_value(start), NULL, 10);
    ret_card->first = ret_card->last = labels_of(&head, filter, arena);
    ret_card->is_legible = filter && run_filter_admits(filter, &ret_card->first);
    if (!ret_card->is_legible &&
        read_head(fd, last_line_of(fd, status.st_size, block), block, &head)) {
        ret_card->last = labels_of(&head, filter, arena);
        ret_card->is_legible = true;
    }
    return true;
}

bool store_card_may_match(const struct store_card *card, const struct run_filter *filter)
{
    return !card->is_legible || run_filter_admits(filter, &card->first) ||
           run_filter_admits(filter, &card->last);
}
