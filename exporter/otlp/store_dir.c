#include "exporter/otlp/store_dir.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "exporter/base/clock.h"

enum { MAX_LISTED_FILES = 1 << 20 };

DEFINE_AUTO(DIR *, closedir)

/* A user's link must not lead root to write where that user could not. */
static int follow_link(int parent_fd, int link_fd, uid_t link_owner)
{
    char target[PATH_MAX] = "";
    struct stat status;

    if (readlinkat(link_fd, "", target, sizeof(target) - 1) < 0)
        return -errno;
    AUTO(close) int fd = openat(parent_fd, target, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    if (geteuid() == 0 && link_owner != 0 && link_owner != status.st_uid)
        return -ELOOP;
    return TAKE_FD(fd);
}

static int enter(struct store_dir *dir, int parent_fd, const char *name)
{
    int make_failure = mkdirat(parent_fd, name, 0755) < 0 ? -errno : 0;
    AUTO(close) int fd = openat(parent_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return make_failure ?: -errno;
    if (S_ISLNK(status.st_mode))
        return follow_link(parent_fd, fd, status.st_uid);
    if (!S_ISDIR(status.st_mode))
        return -ENOTDIR;
    if (!make_failure && dir->made_count < ARRAY_SIZE(dir->made_fds))
        dir->made_fds[dir->made_count++] = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return TAKE_FD(fd);
}

int store_dir_open(struct store_dir *dir, const char *path)
{
    AUTO(free) char *names = strdup(path);
    AUTO(close) int fd = open(path[0] == '/' ? "/" : ".", O_PATH | O_CLOEXEC);
    char *rest = NULL;

    if (!names || fd < 0)
        return -errno;
    if (!path[0])
        return -ENOENT;
    for (char *name = strtok_r(names, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
        int child_fd = enter(dir, fd, name);
        if (child_fd < 0)
            return child_fd;
        close(fd);
        fd = child_fd;
    }
    close_at_exit(&dir->fd);
    dir->fd = TAKE_FD(fd);
    if (dir->has_owner)
        store_dir_set_owner(dir, dir->uid, dir->gid);
    return 0;
}

void store_dir_close(struct store_dir *dir)
{
    while (dir->made_count > 0)
        close_at_exit(&dir->made_fds[--dir->made_count]);
    close_at_exit(&dir->fd);
    dir->fd = -1;
}

/* Where owners cannot change, as on NFS with root squashed, the spans still matter more. */
static void hand_over(const struct store_dir *dir, int fd)
{
    if (dir->has_owner)
        (void)!fchownat(fd, "", dir->uid, dir->gid, AT_EMPTY_PATH);
}

void store_dir_set_owner(struct store_dir *dir, uid_t uid, gid_t gid)
{
    dir->has_owner = true;
    dir->uid = uid;
    dir->gid = gid;
    while (dir->made_count > 0) {
        AUTO(close) int fd = dir->made_fds[--dir->made_count];
        hand_over(dir, fd);
    }
}

/* By name as well, or a hard link removed just after the open would pass for a lone file. */
static bool is_lone_file(int dir_fd, const char *name, const struct stat *opened)
{
    struct stat named;

    return S_ISREG(opened->st_mode) && opened->st_nlink == 1 &&
           fstatat(dir_fd, name, &named, AT_SYMLINK_NOFOLLOW) == 0 && named.st_nlink == 1 &&
           named.st_ino == opened->st_ino && named.st_dev == opened->st_dev;
}

int store_dir_open_file(const struct store_dir *dir, const char *name, struct stat *ret_status)
{
    int flags = O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    /* The store's own dot-files are private: whoever can open the lock can hold it. */
    mode_t mode = name[0] == '.' ? 0600 : 0644;
    AUTO(close) int fd = openat(dir->fd, name, flags | O_CREAT | O_EXCL, mode);

    if (fd >= 0)
        hand_over(dir, fd);
    else if (errno == EEXIST)
        fd = openat(dir->fd, name, flags);
    if (fd < 0 || fstat(fd, ret_status) < 0)
        return -errno;
    return is_lone_file(dir->fd, name, ret_status) ? TAKE_FD(fd) : -ELOOP;
}

static bool describe(int dir_fd, const char *name, const struct trace_id *run,
                     struct store_file *file)
{
    struct stat status;

    if (!store_name_parse(name, &file->run, &file->slice) ||
        (run && memcmp(run, &file->run, sizeof(*run)) != 0) ||
        fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode))
        return false;
    file->size = status.st_size;
    file->written_ns = status.st_mtim.tv_sec * NS_PER_S + status.st_mtim.tv_nsec;
    return true;
}

static int read_entries(DIR *entries, const struct trace_id *run, struct store_file **files,
                        size_t *count)
{
    for (size_t capacity = 0;;) {
        if (*count == capacity) {
            capacity = capacity ? 2 * capacity : 64;
            if (capacity > MAX_LISTED_FILES)
                return -E2BIG;
            struct store_file *grown = reallocarray(*files, capacity, sizeof(*grown));
            if (!grown)
                return -ENOMEM;
            *files = grown;
        }
        errno = 0;
        const struct dirent *entry = readdir(entries);
        if (!entry)
            return -errno;
        *count += describe(dirfd(entries), entry->d_name, run, &(*files)[*count]);
    }
}

int store_dir_list(int dir_fd, const struct trace_id *run, struct store_file **ret_files,
                   size_t *ret_count)
{
    AUTO(close) int fd = openat(dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO(closedir) DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    AUTO(free) struct store_file *files = NULL;
    size_t count = 0;

    if (!entries)
        return -errno;
    TAKE_FD(fd);
    int result = read_entries(entries, run, &files, &count);
    if (result < 0)
        return result;
    *ret_files = TAKE(files);
    *ret_count = count;
    return 0;
}
