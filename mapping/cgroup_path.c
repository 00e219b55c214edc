#include "mapping/cgroup_path.h"

#include <string.h>

#include "exporter/base/cleanup.h"

enum { HASH_LENGTH = 32, UUID_LENGTH = 36, ID_LENGTH = 64 };

/* A part of the path. */
struct slice {
    const char *text;
    size_t length;
};

static bool next_segment(const char *path, struct slice *segment)
{
    const char *start = segment->text ? segment->text + segment->length : path;

    start += strspn(start, "/");
    *segment = (struct slice){start, strcspn(start, "/")};
    return segment->length > 0;
}

static bool drop_prefix(struct slice *slice, const char *prefix)
{
    size_t length = strlen(prefix);

    if (slice->length < length || memcmp(slice->text, prefix, length) != 0)
        return false;
    slice->text += length;
    slice->length -= length;
    return true;
}

static bool drop_suffix(struct slice *slice, const char *suffix)
{
    size_t length = strlen(suffix);

    if (slice->length < length || memcmp(slice->text + slice->length - length, suffix, length) != 0)
        return false;
    slice->length -= length;
    return true;
}

/* What follows the last `separator`, or all of it. */
static struct slice after_last(struct slice slice, char separator)
{
    const char *found = memrchr(slice.text, separator, slice.length);

    return found ? (struct slice){found + 1, slice.text + slice.length - found - 1} : slice;
}

static bool is_hex(char digit)
{
    return (digit >= '0' && digit <= '9') || (digit >= 'a' && digit <= 'f');
}

/* systemd's names have _ for -. */
static bool read_uid(struct slice slice, char *out)
{
    char uid[POD_UID_SIZE] = "";

    if (slice.length != UUID_LENGTH && slice.length != HASH_LENGTH)
        return false;
    for (size_t i = 0; i < slice.length; i++) {
        bool dash = slice.length == UUID_LENGTH && (i == 8 || i == 13 || i == 18 || i == 23);
        if (dash ? slice.text[i] != '-' && slice.text[i] != '_' : !is_hex(slice.text[i]))
            return false;
        uid[i] = dash ? '-' : slice.text[i];
    }
    memcpy(out, uid, sizeof(uid));
    return true;
}

/* pod<uid>, or [<parents>-]pod<uid>.slice. */
static bool read_pod(struct slice name, char *uid)
{
    if (drop_suffix(&name, ".slice"))
        name = after_last(name, '-');
    return drop_prefix(&name, "pod") && read_uid(name, uid);
}

/* [<runtime>-]<id>[.scope]. CRI-O's monitor, crio-conmon-<id>, is not the container. */
static bool read_container(struct slice name, char *out)
{
    drop_suffix(&name, ".scope");
    struct slice id = after_last(name, '-');
    struct slice runtime = {name.text, name.length - id.length};

    if (id.length != ID_LENGTH || drop_suffix(&runtime, "conmon-"))
        return false;
    for (size_t i = 0; i < id.length; i++)
        if (!is_hex(id.text[i]))
            return false;
    memcpy(out, id.text, id.length);
    out[id.length] = '\0';
    return true;
}

/* <pod>.slice:<runtime>:<id>, made by a cgroupfs runtime that was given a name for systemd. */
static bool read_pod_and_container(struct slice name, struct cgroup_place *place)
{
    const char *colon = memchr(name.text, ':', name.length);
    struct slice id = after_last(name, ':');

    if (!colon || !read_pod((struct slice){name.text, colon - name.text}, place->pod_uid))
        return false;
    if (!memmem(name.text, name.length, "conmon:", strlen("conmon:")))
        read_container(id, place->container_id);
    return true;
}

static size_t prefix_length(const char *path, struct slice segment)
{
    return segment.text + segment.length - path;
}

bool cgroup_path_parse(const char *path, struct cgroup_place *ret)
{
    struct slice segment = {0};

    *ret = (struct cgroup_place){0};
    while (!ret->pod_uid[0] && next_segment(path, &segment)) {
        if (read_pod_and_container(segment, ret) || !read_pod(segment, ret->pod_uid))
            continue;
        ret->pod_length = prefix_length(path, segment);
        if (next_segment(path, &segment))
            read_container(segment, ret->container_id);
    }
    if (ret->container_id[0])
        ret->container_length = prefix_length(path, segment);
    return ret->pod_uid[0];
}
