#include "exporter/balance/gauges.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>

#include "exporter/base/file.h"
#include "exporter/base/text.h"

struct text {
    char bytes[16384];
};

static void read_text(const char *cgroup, const char *name, struct text *text)
{
    char path[PATH_MAX + 32];

    SAY(path, "%s/%s", cgroup, name);
    if (file_read_at(AT_FDCWD, path, text->bytes, sizeof(text->bytes)) < 0)
        text->bytes[0] = '\0';
}

static uint64_t after(const char *text, const char *key)
{
    const char *found = strstr(text, key);

    return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

void gauge_read_io(const char *path, struct io_gauge *ret_gauge)
{
    struct text text;
    char *rest;

    read_text(path, "io.pressure", &text);
    *ret_gauge = (struct io_gauge){.stalled_us = after(text.bytes, "total=")};
    read_text(path, "io.stat", &text);
    for (const char *line = strtok_r(text.bytes, "\n", &rest);
         line && ret_gauge->count < GAUGE_MAX_DEVICES; line = strtok_r(NULL, "\n", &rest)) {
        struct device_use *device = &ret_gauge->devices[ret_gauge->count];
        const char *counts = strstr(line, " rbytes="), *number = counts;

        if (!counts)
            continue;
        /* The kernel leaves out the newline after a device that has no counts. */
        while (number > line && number[-1] != ' ')
            number--;
        SAY(device->number, "%.*s", (int)(counts - number), number);
        device->requests = after(counts, " rios=") + after(counts, " wios=");
        device->bytes = after(counts, " rbytes=") + after(counts, " wbytes=");
        ret_gauge->count++;
    }
}

static struct device_use device_of(const struct io_gauge *gauge, const char *number)
{
    for (size_t i = 0; i < gauge->count; i++)
        if (strcmp(gauge->devices[i].number, number) == 0)
            return gauge->devices[i];
    return (struct device_use){0};
}

struct device_use gauge_device_growth(const struct io_gauge *before, const struct io_gauge *after,
                                      const char *number)
{
    struct device_use was = device_of(before, number), now = device_of(after, number);

    now.requests = growth(was.requests, now.requests);
    now.bytes = growth(was.bytes, now.bytes);
    return now;
}

void gauge_read_memory(const char *path, struct memory_gauge *ret_gauge)
{
    struct text text;

    read_text(path, "memory.stat", &text);
    *ret_gauge = (struct memory_gauge){
        .refaults = after(text.bytes, "\nworkingset_refault_file ") +
                    after(text.bytes, "\nworkingset_refault_anon "),
        .steals = after(text.bytes, "\npgsteal "),
        .cache_bytes = after(text.bytes, "\nactive_file ") + after(text.bytes, "\ninactive_file "),
    };
    read_text(path, "memory.events", &text);
    ret_gauge->own_limit_hits = after(text.bytes, "\nhigh ") + after(text.bytes, "\nmax ");
    read_text(path, "memory.current", &text);
    ret_gauge->bytes = after(text.bytes, "");
}
