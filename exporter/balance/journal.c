#include "exporter/balance/journal.h"

#include <fcntl.h>
#include <jansson.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "exporter/base/clock.h"
#include "exporter/base/file.h"
#include "exporter/base/text.h"

#define SCRATCH_NAME ".balance.json.new"

enum { MAX_JOURNAL_BYTES = 32 << 20, LOCK_PAUSE_US = 10000 };

const char *const knob_files[KNOB_COUNT] = {"cpu.weight", "cpu.shares",       "cpu.idle",
                                            "cpu.max",    "cpu.cfs_quota_us", "cpu.cfs_period_us",
                                            "io.max",     "memory.high"};

struct journal_entry *journal_find(const struct journal *journal, const char *cgroup,
                                   enum knob knob)
{
    for (size_t i = 0; i < journal->count; i++)
        if (journal->entries[i].knob == knob && strcmp(journal->entries[i].cgroup, cgroup) == 0)
            return &journal->entries[i];
    return NULL;
}

struct journal_entry *journal_add(struct journal *journal, const struct journal_entry *entry)
{
    AUTO(free) char *cgroup = journal->count < JOURNAL_MAX_ENTRIES ? strdup(entry->cgroup) : NULL;
    struct journal_entry *entries =
        cgroup ? reallocarray(journal->entries, journal->count + 1, sizeof(*entries)) : NULL;

    if (!entries)
        return NULL;
    journal->entries = entries;
    entries[journal->count] = *entry;
    entries[journal->count].cgroup = TAKE(cgroup);
    return &entries[journal->count++];
}

void journal_remove(struct journal *journal, struct journal_entry *entry)
{
    free(entry->cgroup);
    memmove(entry, entry + 1, (journal->entries + --journal->count - entry) * sizeof(*entry));
}

static bool read_value(char out[KNOB_VALUE_SIZE], const char *text)
{
    return text[0] && !text[strspn(text, "0123456789 -max:=rwbpsio")] &&
           snprintf(out, KNOB_VALUE_SIZE, "%s", text) < KNOB_VALUE_SIZE;
}

static bool read_entry(struct journal *journal, json_t *object)
{
    const char *cgroup, *file, *original, *written[2];
    struct journal_entry entry = {0};
    json_int_t inode;

    if (json_unpack(object, "{ss sI ss ss s[ss]}", "cgroup", &cgroup, "inode", &inode, "file",
                    &file, "original", &original, "written", &written[0], &written[1]) < 0)
        return false;
    entry.cgroup = (char *)cgroup;
    entry.inode = inode;
    while (entry.knob < KNOB_COUNT && strcmp(file, knob_files[entry.knob]) != 0)
        entry.knob++;
    return entry.knob < KNOB_COUNT && cgroup[0] == '/' && !strstr(cgroup, "/../") &&
           !text_ends_with(cgroup, "/..") && read_value(entry.original, original) &&
           read_value(entry.written[0], written[0]) && read_value(entry.written[1], written[1]) &&
           journal_add(journal, &entry);
}

static int read_entries(struct journal *journal, json_t *root, const char *path,
                        struct error *error)
{
    json_int_t version = json_integer_value(json_object_get(root, "version")), tree_inode;
    const char *boot_id;
    json_t *values;

    if (version > JOURNAL_VERSION)
        return error_set(error, -ENOTSUP,
                         "%s is from a newer runprobe (version %lld); run `balance --restore` "
                         "with that one",
                         path, version);
    bool sound = version == JOURNAL_VERSION &&
                 json_unpack(root, "{ss sI so}", "boot_id", &boot_id, "tree_inode", &tree_inode,
                             "values", &values) == 0 &&
                 json_is_array(values);
    if (sound && strcmp(boot_id, journal->boot_id) != 0)
        return 0;
    if (sound && (uint64_t)tree_inode != journal->tree_inode)
        return error_set(error, -EXDEV,
                         "%s is for another cgroup tree than this one; give the --cgroup-root "
                         "that it was written with",
                         path);
    for (size_t i = 0; sound && i < json_array_size(values); i++)
        sound = read_entry(journal, json_array_get(values, i));
    if (!sound)
        return error_set(error, -EBADMSG,
                         "%s is damaged; put back by hand the values that it lists, and remove it",
                         path);
    return 0;
}

static int load(struct journal *journal, struct error *error)
{
    AUTO(free) char *text = NULL;
    char path[PATH_MAX];
    size_t size = 0;

    snprintf(path, sizeof(path), "%s/" JOURNAL_NAME, journal->dir);
    int result = file_read(path, MAX_JOURNAL_BYTES, &text, &size);
    /* Only a loss of power leaves it empty, and that has reset the values too. */
    if (result == -ENOENT || (result == 0 && size == 0))
        return 0;
    if (result < 0)
        return error_set(error, result, "cannot read %s: %s", path, strerror(-result));
    json_auto_t *root = json_loadb(text, size, 0, NULL);
    return read_entries(journal, root, path, error);
}

static int lock_directory(struct journal *journal, uint64_t patience_ns, struct error *error)
{
    const char *dir = journal->dir;
    int result = file_make_directories(dir, 0700);
    uint64_t deadline_ns = clock_monotonic_ns() + patience_ns;
    struct stat status;

    journal->dir_fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (journal->dir_fd < 0 || fstat(journal->dir_fd, &status) < 0 ||
        faccessat(journal->dir_fd, ".", W_OK, AT_EACCESS) < 0) {
        result = result ?: -errno;
        return error_set(error, result, "cannot write --state-dir %s: %s", dir, strerror(-result));
    }
    /* What the journal says is written to cgroups. */
    if (status.st_uid != geteuid() || status.st_mode & (S_IWGRP | S_IWOTH))
        return error_set(error, -EPERM,
                         "other users can write to --state-dir %s; choose one that they cannot",
                         dir);
    for (; flock(journal->dir_fd, LOCK_EX | LOCK_NB) < 0; usleep(LOCK_PAUSE_US))
        if (clock_monotonic_ns() >= deadline_ns)
            return error_set(error, -EBUSY,
                             "another `runprobe balance` is running with %s; stop it", dir);
    return 0;
}

static int begin(struct journal *journal, const char *dir, uint64_t tree_inode, struct error *error)
{
    static const char boot_id[] = "/proc/sys/kernel/random/boot_id";

    *journal = (struct journal){dir, .dir_fd = -1, .tree_inode = tree_inode};
    int result = file_read_at(AT_FDCWD, boot_id, journal->boot_id, sizeof(journal->boot_id));
    if (result < 0)
        return error_set(error, result, "cannot read %s: %s", boot_id, strerror(-result));
    journal->boot_id[strcspn(journal->boot_id, "\n")] = '\0';
    return 0;
}

int journal_open(struct journal *journal, const char *dir, uint64_t tree_inode,
                 uint64_t patience_ns, struct error *error)
{
    int result = begin(journal, dir, tree_inode, error)
                     ?: lock_directory(journal, patience_ns, error) ?: load(journal, error);

    if (result < 0)
        journal_close(journal);
    return result;
}

int journal_peek(struct journal *journal, const char *dir, uint64_t tree_inode, struct error *error)
{
    return begin(journal, dir, tree_inode, error) ?: load(journal, error);
}

void journal_close(struct journal *journal)
{
    for (size_t i = 0; i < journal->count; i++)
        free(journal->entries[i].cgroup);
    free(journal->entries);
    if (journal->dir_fd >= 0)
        close(journal->dir_fd);
    *journal = JOURNAL_CLOSED;
}

static int write_scratch(const struct journal *journal)
{
    json_auto_t *values = json_array();

    for (size_t i = 0; i < journal->count; i++) {
        const struct journal_entry *entry = &journal->entries[i];
        json_t *value =
            json_pack("{ss sI ss ss s[ss]}", "cgroup", entry->cgroup, "inode",
                      (json_int_t)entry->inode, "file", knob_files[entry->knob], "original",
                      entry->original, "written", entry->written[0], entry->written[1]);
        if (json_array_append_new(values, value) < 0)
            return -EILSEQ; /* a cgroup's name that is not UTF-8 */
    }
    json_auto_t *root =
        json_pack("{si ss sI sO}", "version", JOURNAL_VERSION, "boot_id", journal->boot_id,
                  "tree_inode", (json_int_t)journal->tree_inode, "values", values);
    AUTO(free) char *text = json_dumps(root, JSON_INDENT(1));
    if (!text)
        return -ENOMEM;
    AUTO(close)
    int fd = openat(journal->dir_fd, SCRATCH_NAME,
                    O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    return fd < 0 || dprintf(fd, "%s\n", text) < 0 ? -errno : 0;
}

int journal_save(const struct journal *journal, struct error *error)
{
    int fd = journal->dir_fd, result;

    if (fd < 0)
        return 0;
    if (journal->count == 0)
        result = unlinkat(fd, JOURNAL_NAME, 0) < 0 && errno != ENOENT ? -errno : 0;
    else if ((result = write_scratch(journal)) == 0)
        result = renameat(fd, SCRATCH_NAME, fd, JOURNAL_NAME) < 0 ? -errno : 0;
    if (result < 0)
        return error_set(error, result, "cannot write %s/" JOURNAL_NAME ": %s", journal->dir,
                         strerror(-result));
    return 0;
}
