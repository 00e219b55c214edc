/*
 * The store's directory. Root may write in one that a user owns, so every name in it is untrusted.
 * Functions return a negative errno on failure.
 */
#pragma once

#include <sys/stat.h>

#include "exporter/store/name.h"

enum { STORE_MAX_LINE_BYTES = 1 << 20, STORE_MAX_FILES = 50000, STORE_MAX_LISTED_FILES = 1 << 20 };

/* Only its owner may read a store, and this group if the directory is the group's. */
#define STORE_GROUP "runprobe"

struct store_dir {
    int fd;
    bool is_the_groups;
    gid_t group;
};

/*
 * Makes what is missing, and closes to others a directory that holds nothing but a store. -ELOOP
 * for a user's link to a directory that is not theirs.
 */
int store_dir_open(struct store_dir *dir, const char *path);
void store_dir_close(struct store_dir *dir);
/* Makes private the traces that were stored readable to all. */
void store_dir_protect_files(const struct store_dir *dir);

/* Opens or makes a file to read and write. -ELOOP unless it is a plain file with one name. */
int store_dir_open_file(const struct store_dir *dir, const char *name, struct stat *ret_status);

/* It changes with a file's contents, and with who may read them. */
uint64_t store_stamp_of(const struct stat *status);

struct store_file {
    struct trace_id run;
    int64_t slice;
    uint64_t size, written_ns;
};

/* The plain files that have our names, of one run or, for NULL, of all. Free the array. */
int store_dir_list(int dir_fd, const struct trace_id *run, struct store_file **ret_files,
                   size_t *ret_count);

/* Calls back with each name in the directory, until a result that is not 0, which it returns. */
int store_dir_visit(int dir_fd, int (*visit)(void *context, const char *name), void *context);
