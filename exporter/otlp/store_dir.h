/*
 * The store's directory. Root may write in one that a user owns, so every name in it is untrusted.
 * Functions return a negative errno on failure.
 */
#pragma once

#include <sys/stat.h>

#include "exporter/otlp/store_name.h"

enum { STORE_MAX_LINE_BYTES = 1 << 20, STORE_MAX_NEW_DIRECTORIES = 16 };

struct store_dir {
    int fd;
    int made_fds[STORE_MAX_NEW_DIRECTORIES]; /* kept until their owner is known */
    size_t made_count;
    bool has_owner;
    uid_t uid;
    gid_t gid;
};

/* Makes what is missing. -ELOOP for a user's link to a directory that is not theirs. */
int store_dir_open(struct store_dir *dir, const char *path);
void store_dir_close(struct store_dir *dir);
void store_dir_set_owner(struct store_dir *dir, uid_t uid, gid_t gid);

/* Opens or makes a file to read and write. -ELOOP unless it is a plain file with one name. */
int store_dir_open_file(const struct store_dir *dir, const char *name, struct stat *ret_status);

struct store_file {
    struct trace_id run;
    int64_t slice;
    uint64_t size, written_ns;
};

/* The plain files that have our names, of one run or, for NULL, of all. Free the array. */
int store_dir_list(int dir_fd, const struct trace_id *run, struct store_file **ret_files,
                   size_t *ret_count);

#define COMPARE(left, right) (((left) > (right)) - ((left) < (right)))
