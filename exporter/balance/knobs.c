#include "exporter/balance/knobs.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "exporter/balance/classes.h"
#include "exporter/base/file.h"
#include "exporter/base/text.h"

static int open_cgroup(const struct knobs *knobs, const char *cgroup, uint64_t *ret_inode)
{
    char path[2 * PATH_MAX];
    struct stat status;

    snprintf(path, sizeof(path), "%s%s", knobs->mount, cgroup);
    AUTO(close) int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    *ret_inode = status.st_ino;
    return TAKE_FD(fd);
}

/* -ENOENT also if another cgroup has taken its name. */
static int open_entry(const struct knobs *knobs, const struct journal_entry *entry)
{
    uint64_t inode = 0;
    AUTO(close) int fd = open_cgroup(knobs, entry->cgroup, &inode);

    return fd >= 0 && inode != entry->inode ? -ENOENT : TAKE_FD(fd);
}

static enum resource resource_of(enum knob knob)
{
    return knob == KNOB_IO_MAX        ? RESOURCE_IO
           : knob == KNOB_MEMORY_HIGH ? RESOURCE_MEMORY
                                      : RESOURCE_CPU;
}

/*
 * These two pass on a `dir_fd` that is an error. A file that is removed while open is -ENODEV.
 * Of io.max, the line is read whose device `like` starts with; one with no limit is not listed.
 */
static int read_at(int dir_fd, enum knob knob, const char *like, struct knob_value *value)
{
    char text[8192] = "\n", key[KNOB_VALUE_SIZE] = "\n";
    int result =
        dir_fd < 0 ? dir_fd : file_read_at(dir_fd, knob_files[knob], text + 1, sizeof(text) - 1);

    if (result < 0)
        return result == -ENODEV ? -ENOENT : result;
    if (knob == KNOB_IO_MAX)
        SAY_MORE(key, "%.*s ", (int)strcspn(like, " "), like);
    const char *line = strstr(text, key);
    if (line)
        SAY(value->text, "%.*s", (int)strcspn(line + 1, "\n"), line + 1);
    else
        SAY(value->text, "%.32srbps=max wbps=max riops=max wiops=max", key + 1);
    return 0;
}

static int write_at(int dir_fd, enum knob knob, const char *value)
{
    char line[KNOB_VALUE_SIZE + 1];

    snprintf(line, sizeof(line), "%s\n", value);
    int result = dir_fd < 0 ? dir_fd : file_write_at(dir_fd, knob_files[knob], line);
    return result == -ENODEV ? -ENOENT : result;
}

static int explain(const struct knobs *knobs, const char *cgroup, enum knob knob, int code,
                   struct error *error)
{
    return error_set(error, code, "%s%s/%s%s%s", knobs->mount, cgroup, knob_files[knob],
                     code == -ESTALE ? " was set by somebody else" : " cannot be set: ",
                     code == -ESTALE ? "" : strerror(-code));
}

static int read_like(const struct knobs *knobs, const char *cgroup, enum knob knob,
                     const char *like, struct knob_value *ret_value)
{
    uint64_t inode;
    AUTO(close) int fd = open_cgroup(knobs, cgroup, &inode);

    return read_at(fd, knob, like, ret_value);
}

int knob_read(const struct knobs *knobs, const char *cgroup, enum knob knob,
              struct knob_value *ret_value)
{
    return read_like(knobs, cgroup, knob, "", ret_value);
}

static int original_like(const struct knobs *knobs, const char *cgroup, enum knob knob,
                         const char *like, struct knob_value *ret_value)
{
    const struct journal_entry *entry = journal_find(&knobs->journal, cgroup, knob);

    if (!entry)
        return read_like(knobs, cgroup, knob, like, ret_value);
    TEXT_COPY(ret_value->text, entry->original);
    return 0;
}

int knob_original(const struct knobs *knobs, const char *cgroup, enum knob knob,
                  struct knob_value *ret_value)
{
    return original_like(knobs, cgroup, knob, "", ret_value);
}

int knob_original_of_device(const struct knobs *knobs, const char *cgroup, const char *device,
                            struct knob_value *ret_value)
{
    return original_like(knobs, cgroup, KNOB_IO_MAX, device, ret_value);
}

static bool is_ours(const struct journal_entry *entry, const char *value)
{
    if (entry->current[0])
        return strcmp(value, entry->current) == 0;
    return strcmp(value, entry->written[0]) == 0 || strcmp(value, entry->written[1]) == 0;
}

/* Journals that the knob is about to hold `value`. Moving between two values saves nothing. */
static int announce(struct knobs *knobs, const char *cgroup, enum knob knob, const char *value,
                    struct journal_entry **ret_entry, struct error *error)
{
    struct journal_entry *entry = journal_find(&knobs->journal, cgroup, knob);
    struct journal_entry fresh = {(char *)cgroup, .knob = knob};
    AUTO(close)
    int fd = entry ? open_entry(knobs, entry) : open_cgroup(knobs, cgroup, &fresh.inode);
    struct knob_value now;
    int result = read_at(fd, knob, value, &now);

    if (result < 0 || (entry && !is_ours(entry, now.text)))
        return explain(knobs, cgroup, knob, result ?: -ESTALE, error);
    TEXT_COPY(fresh.original, now.text);
    TEXT_COPY(fresh.current, now.text);
    if (!entry && !(entry = journal_add(&knobs->journal, &fresh)))
        return error_set(error, -ENOSPC, "the journal is full, at %d values", JOURNAL_MAX_ENTRIES);
    *ret_entry = entry;
    if (strcmp(value, entry->written[0]) == 0 || strcmp(value, entry->written[1]) == 0)
        return 0;
    struct journal_entry saved = *entry;
    TEXT_COPY(entry->written[0], now.text);
    TEXT_COPY(entry->written[1], value);
    if ((result = journal_save(&knobs->journal, error)) == 0)
        return 0;
    *entry = saved;
    if (!saved.written[0][0])
        journal_remove(&knobs->journal, entry);
    return result;
}

int knob_change(struct knobs *knobs, const char *cgroup, enum knob knob, const char *value,
                struct error *error)
{
    struct journal_entry *entry = NULL;
    struct knob_value now;

    if (read_like(knobs, cgroup, knob, value, &now) == 0 && strcmp(now.text, value) == 0)
        return 0;
    int result = announce(knobs, cgroup, knob, value, &entry, error);
    if (result != 0)
        return result;
    AUTO(close) int fd = open_entry(knobs, entry);
    if ((result = write_at(fd, knob, value)) < 0)
        return explain(knobs, cgroup, knob, result, error);
    TEXT_COPY(entry->current, value);
    return 0;
}

static bool is_idle(const struct knobs *knobs, const char *cgroup)
{
    struct knob_value idle;

    return knob_read(knobs, cgroup, KNOB_IDLE, &idle) == 0 && strcmp(idle.text, "1") == 0;
}

int knob_change_idle(struct knobs *knobs, const char *cgroup, bool idle, struct error *error)
{
    enum knob weight = knobs->v1 ? KNOB_SHARES : KNOB_WEIGHT;
    const char *default_weight = knobs->v1 ? "1024" : "100";
    struct journal_entry *entry;

    if (idle == is_idle(knobs, cgroup))
        return 0;
    if (!idle)
        return knob_change(knobs, cgroup, KNOB_IDLE, "0", error);
    int result = announce(knobs, cgroup, weight, default_weight, &entry, error)
                     ?: knob_change(knobs, cgroup, KNOB_IDLE, "1", error);
    if (result == 0 && (entry = journal_find(&knobs->journal, cgroup, weight)))
        TEXT_COPY(entry->current, default_weight);
    return result;
}

static bool is_hidden_by_idle(const struct knobs *knobs, const struct journal_entry *entry)
{
    return (entry->knob == KNOB_WEIGHT || entry->knob == KNOB_SHARES) &&
           is_idle(knobs, entry->cgroup);
}

int knobs_check(struct knobs *knobs, const char *cgroup, struct error *error)
{
    struct journal *journal = &knobs->journal;

    for (size_t i = journal->count; i-- > 0;) {
        struct journal_entry *entry = &journal->entries[i];
        struct knob_value now;

        if (!cgroup_is_within(entry->cgroup, cgroup) || resource_of(entry->knob) != RESOURCE_CPU)
            continue;
        AUTO(close) int fd = open_entry(knobs, entry);
        int result = read_at(fd, entry->knob, entry->original, &now);
        if (result == -ENOENT)
            journal_remove(journal, entry);
        else if (result == 0 && !is_ours(entry, now.text) &&
                 !(is_hidden_by_idle(knobs, entry) &&
                   journal_find(journal, entry->cgroup, KNOB_IDLE)))
            return explain(knobs, entry->cgroup, entry->knob, -ESTALE, error);
    }
    return 0;
}

/* 1 if the value was put back, and 0 if there was nothing of ours to put back. */
static int restore_entry(const struct knobs *knobs, const struct journal_entry *entry)
{
    AUTO(close) int fd = open_entry(knobs, entry);
    struct knob_value now;
    int result = read_at(fd, entry->knob, entry->original, &now);

    if (result == 0 && is_hidden_by_idle(knobs, entry))
        return journal_find(&knobs->journal, entry->cgroup, KNOB_IDLE) ? -EBUSY : 0;
    if (result == 0 && is_ours(entry, now.text) && strcmp(now.text, entry->original) != 0)
        result = write_at(fd, entry->knob, entry->original) ?: 1;
    return result == -ENOENT ? 0 : result;
}

/* Newest first, and again while that helps: v1 refuses a quota above the parent's. */
static int restore(struct knobs *knobs, const char *cgroup, unsigned resources, struct error *error)
{
    struct journal *journal = &knobs->journal;
    int restored = 0, failure;
    size_t before;

    do {
        before = journal->count;
        failure = 0;
        for (size_t i = journal->count; i-- > 0;) {
            struct journal_entry *entry = &journal->entries[i];
            if (!cgroup_is_within(entry->cgroup, cgroup) ||
                !(resources >> resource_of(entry->knob) & 1))
                continue;
            int result = restore_entry(knobs, entry);
            if (result < 0) {
                failure = failure ?: explain(knobs, entry->cgroup, entry->knob, result, error);
                continue;
            }
            restored += result;
            journal_remove(journal, entry);
        }
    } while (failure && journal->count < before);
    int saved = journal_save(journal, failure ? &(struct error){""} : error);
    return failure ?: saved ?: restored;
}

int knobs_restore(struct knobs *knobs, const char *cgroup, struct error *error)
{
    return restore(knobs, cgroup, ~0U, error);
}

int knobs_restore_resource(struct knobs *knobs, const char *cgroup, enum resource resource,
                           struct error *error)
{
    return restore(knobs, cgroup, 1U << resource, error);
}
