/*
 * The original of each value that was changed, in a file that outlives the process. It is not
 * synced, since the values themselves do not outlive the kernel.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "exporter/base/error.h"

#define JOURNAL_NAME "balance.json"

enum { JOURNAL_VERSION = 1, JOURNAL_MAX_ENTRIES = 4096, KNOB_VALUE_SIZE = 128 };

enum knob {
    KNOB_WEIGHT,
    KNOB_SHARES,
    KNOB_IDLE,
    KNOB_MAX,
    KNOB_QUOTA,
    KNOB_PERIOD,
    KNOB_IO_MAX,
    KNOB_MEMORY_HIGH,
    KNOB_COUNT
};

extern const char *const knob_files[KNOB_COUNT];

struct journal_entry {
    char *cgroup; /* from the top of the tree, with a leading slash */
    uint64_t inode;
    enum knob knob;
    char original[KNOB_VALUE_SIZE];
    /* The next value is noted before it is written, so after a crash the file holds one of two. */
    char written[2][KNOB_VALUE_SIZE];
    char current[KNOB_VALUE_SIZE]; /* not stored: "" in an entry that another process left */
};

/* Starts as JOURNAL_CLOSED. */
struct journal {
    const char *dir;
    int dir_fd;
    char boot_id[40];
    uint64_t tree_inode;
    struct journal_entry *entries;
    size_t count;
};

#define JOURNAL_CLOSED ((struct journal){.dir_fd = -1})

/*
 * Takes the directory's lock, and reads what an earlier process left since the last boot. A journal
 * that cannot be used is an error, and stays as it is. `dir` must outlive the journal. Fails with
 * -EBUSY if another process has the lock for `patience_ns`.
 */
int journal_open(struct journal *journal, const char *dir, uint64_t tree_inode,
                 uint64_t patience_ns, struct error *error);
/* Reads it with no lock. Saving it then does nothing. */
int journal_peek(struct journal *journal, const char *dir, uint64_t tree_inode,
                 struct error *error);
void journal_close(struct journal *journal);

struct journal_entry *journal_find(const struct journal *journal, const char *cgroup,
                                   enum knob knob);
/* Copies `entry`. NULL if there is no room. Adding and removing move the other entries. */
struct journal_entry *journal_add(struct journal *journal, const struct journal_entry *entry);
void journal_remove(struct journal *journal, struct journal_entry *entry);
/* Replaces the file in one step, or removes it if there are no entries. */
int journal_save(const struct journal *journal, struct error *error);
