#include "exporter/store/dir.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <string.h>
#include <sys/fsuid.h>

#include "exporter/base/clock.h"
#include "exporter/base/text.h"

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
    if (setfsuid(-1) == 0 && link_owner != 0 && link_owner != status.st_uid)
        return -ELOOP;
    return TAKE_FD(fd);
}

static int enter(int parent_fd, const char *name, mode_t mode)
{
    int make_failure = mkdirat(parent_fd, name, mode) < 0 ? -errno : 0;
    AUTO(close) int fd = openat(parent_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return make_failure ?: -errno;
    if (S_ISLNK(status.st_mode))
        return follow_link(parent_fd, fd, status.st_uid);
    return S_ISDIR(status.st_mode) ? TAKE_FD(fd) : -ENOTDIR;
}

int store_dir_visit(int dir_fd, int (*visit)(void *context, const char *name), void *context)
{
    AUTO(close) int fd = openat(dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO(closedir) DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    int result = 0;

    if (!entries)
        return -errno;
    TAKE_FD(fd);
    while (result == 0) {
        errno = 0;
        const struct dirent *entry = readdir(entries);
        if (!entry)
            return -errno;
        result = visit(context, entry->d_name);
    }
    return result;
}

static int is_foreign(void *context, const char *name)
{
    static const char *const others[] = {".", "..", "lost+found", ".usage", ".trimmed"};
    struct trace_id run;
    int64_t slice;

    (void)context;
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        if (strcmp(name, others[i]) == 0)
            return false;
    return !text_starts_with(name, ".unsent") && !store_name_parse(name, &run, &slice);
}

/* A directory such as /tmp or a project's is not ours to close. The files in it are private. */
static void protect_directory(struct store_dir *dir)
{
    struct stat status;

    if (fstat(dir->fd, &status) < 0)
        return;
    const struct group *group = status.st_gid ? getgrgid(status.st_gid) : NULL;
    dir->is_the_groups = group && strcmp(group->gr_name, STORE_GROUP) == 0;
    dir->group = status.st_gid;
    if (status.st_mode & S_IRWXO && !(status.st_mode & S_ISVTX) &&
        store_dir_visit(dir->fd, is_foreign, NULL) == 0)
        (void)!fchmodat(dir->fd, ".", dir->is_the_groups ? 0750 : 0700, 0);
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
        int child_fd = enter(fd, name, rest[strspn(rest, "/")] ? 0755 : 0700);
        if (child_fd < 0)
            return child_fd;
        close(fd);
        fd = child_fd;
    }
    store_dir_close(dir);
    dir->fd = TAKE_FD(fd);
    protect_directory(dir);
    return 0;
}

void store_dir_close(struct store_dir *dir)
{
    close_at_exit(&dir->fd);
    dir->fd = -1;
}

static void protect_trace(const struct store_dir *dir, int fd)
{
    fchmod(fd, dir->is_the_groups && fchown(fd, -1, dir->group) == 0 ? 0640 : 0600);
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
    AUTO(close) int fd = openat(dir->fd, name, flags | O_CREAT | O_EXCL, 0600);

    /* Not the group's are the store's own dot-files: whoever can open a lock can hold it. */
    if (fd >= 0 && name[0] != '.' && dir->is_the_groups)
        protect_trace(dir, fd);
    else if (fd < 0 && errno == EEXIST)
        fd = openat(dir->fd, name, flags);
    if (fd < 0 || fstat(fd, ret_status) < 0)
        return -errno;
    return is_lone_file(dir->fd, name, ret_status) ? TAKE_FD(fd) : -ELOOP;
}

static int protect_if_trace(void *context, const char *name)
{
    struct stat status;
    struct trace_id run;
    int64_t slice;
    AUTO(close)
    int fd =
        store_name_parse(name, &run, &slice) ? store_dir_open_file(context, name, &status) : -1;

    if (fd >= 0)
        protect_trace(context, fd);
    return 0;
}

void store_dir_protect_files(const struct store_dir *dir)
{
    store_dir_visit(dir->fd, protect_if_trace, (void *)dir);
}

uint64_t store_stamp_of(const struct stat *status)
{
    /* Two appends can fall in one tick of the file system's clock. */
    return status->st_ctim.tv_sec * NS_PER_S + status->st_ctim.tv_nsec + status->st_size;
}

struct listing {
    int dir_fd;
    const struct trace_id *run;
    struct store_file *files;
    size_t count, capacity;
};

static int list_file(void *context, const char *name)
{
    struct listing *listing = context;
    struct store_file file;
    struct stat status;

    if (!store_name_parse(name, &file.run, &file.slice) ||
        (listing->run && memcmp(listing->run, &file.run, sizeof(file.run)) != 0) ||
        fstatat(listing->dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        !S_ISREG(status.st_mode))
        return 0;
    if (listing->count == listing->capacity) {
        if ((listing->capacity *= 2) > STORE_MAX_LISTED_FILES)
            return -E2BIG;
        struct store_file *grown = reallocarray(listing->files, listing->capacity, sizeof(file));
        if (!grown)
            return -ENOMEM;
        listing->files = grown;
    }
    file.size = status.st_size;
    file.written_ns = status.st_mtim.tv_sec * NS_PER_S + status.st_mtim.tv_nsec;
    listing->files[listing->count++] = file;
    return 0;
}

int store_dir_list(int dir_fd, const struct trace_id *run, struct store_file **ret_files,
                   size_t *ret_count)
{
    struct listing listing = {dir_fd, run, calloc(1, sizeof(struct store_file)), .capacity = 1};
    int result = listing.files ? store_dir_visit(dir_fd, list_file, &listing) : -ENOMEM;

    if (result < 0) {
        free(listing.files);
        return result;
    }
    *ret_files = listing.files;
    *ret_count = listing.count;
    return 0;
}
