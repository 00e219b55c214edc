/*
 * slow_fs MOUNT_POINT DELAY_US
 *
 * A FUSE file system in which every name is a large file of zeros, and every read takes the delay.
 * Names with "direct" in them bypass the page cache. Reads of names with "stuck" in them hang
 * until a file named "release" is looked up.
 */
#define FUSE_USE_VERSION 31

#include <fuse3/fuse.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int delay_us;
static atomic_bool released;

static int get_attributes(const char *path, struct stat *status, struct fuse_file_info *file)
{
    (void)file;
    if (strcmp(path, "/release") == 0)
        released = true;
    *status = (struct stat){.st_nlink = 1, .st_size = 1 << 28};
    status->st_mode = strcmp(path, "/") == 0 ? S_IFDIR | 0755 : S_IFREG | 0644;
    return 0;
}

static int open_file(const char *path, struct fuse_file_info *file)
{
    file->direct_io = strstr(path, "direct") != NULL;
    return 0;
}

static int read_file(const char *path, char *buffer, size_t size, off_t offset,
                     struct fuse_file_info *file)
{
    (void)offset;
    (void)file;
    do
        usleep(delay_us);
    while (strstr(path, "stuck") && !released);
    memset(buffer, 0, size);
    return (int)size;
}

int main(int argc, char **argv)
{
    static const struct fuse_operations operations = {
        .getattr = get_attributes, .open = open_file, .read = read_file};

    if (argc != 3)
        return 2;
    delay_us = atoi(argv[2]);
    char *arguments[] = {argv[0], "-f", "-omax_idle_threads=16", argv[1], NULL};
    return fuse_main(4, arguments, &operations, NULL);
}
