#include "mapping/cgroup_mounts.h"

#include <linux/magic.h>
#include <mntent.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "exporter/base/file.h"

#define WHERE_V2_IS "`findmnt -t cgroup2` shows where the tree is mounted"

const char *const v1_controller_names[V1_CONTROLLERS] = {"cpu", "cpuset", "memory"};

DEFINE_AUTO(FILE *, endmntent)

static bool is_file_system(const char *path, long magic)
{
    struct statfs status;

    return statfs(path, &status) == 0 && status.f_type == magic;
}

static int find_v2_mount(char path[PATH_MAX])
{
    static const char *const usual[] = {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"};
    AUTO(endmntent) FILE *mounts = setmntent("/proc/self/mounts", "re");
    const char *found = NULL;

    for (size_t i = 0; i < ARRAY_SIZE(usual) && !found; i++)
        if (is_file_system(usual[i], CGROUP2_SUPER_MAGIC))
            found = usual[i];
    for (const struct mntent *mount; !found && mounts && (mount = getmntent(mounts));)
        if (strcmp(mount->mnt_type, "cgroup2") == 0 &&
            is_file_system(mount->mnt_dir, CGROUP2_SUPER_MAGIC))
            found = mount->mnt_dir;
    return found && realpath(found, path) ? 0 : -ENOENT;
}

/* A pod mounts the host's /sys/fs/cgroup, which on a hybrid host has the v2 tree one level down. */
static int resolve_root(const char *root, char path[PATH_MAX], struct error *error)
{
    if (!realpath(root, path))
        return error_set(error, -errno, "cannot use --cgroup-root %s: %s; " WHERE_V2_IS, root,
                         strerror(errno));
    if (is_file_system(path, CGROUP2_SUPER_MAGIC))
        return 0;
    strncat(path, "/unified", PATH_MAX - strlen(path) - 1);
    if (is_file_system(path, CGROUP2_SUPER_MAGIC))
        return 0;
    return error_set(error, -EINVAL, "--cgroup-root %s is not in a cgroup v2 tree; " WHERE_V2_IS,
                     root);
}

static size_t mount_length_of(const char *root)
{
    char path[PATH_MAX];
    size_t length = strlen(root);

    memcpy(path, root, length + 1);
    for (char *slash; (slash = strrchr(path, '/')) && slash != path; length = slash - path) {
        *slash = '\0';
        if (!is_file_system(path, CGROUP2_SUPER_MAGIC))
            break;
    }
    return length;
}

int cgroup_mounts_find(const char *root, struct cgroup_mounts *ret_mounts, struct error *error)
{
    struct cgroup_mounts mounts = {0};

    if (!root && find_v2_mount(mounts.root) < 0)
        return error_set(
            error, -ENOTSUP,
            "no cgroup v2 tree is mounted, and runprobe needs one; boot with "
            "systemd.unified_cgroup_hierarchy=1, or in a container mount /sys/fs/cgroup");
    int result = root ? resolve_root(root, mounts.root, error) : 0;
    if (result < 0)
        return result;
    mounts.mount_length = mount_length_of(mounts.root);

    char parent[200];
    snprintf(parent, sizeof(parent), "%.*s",
             (int)((char *)memrchr(mounts.root, '/', mounts.mount_length) - mounts.root),
             mounts.root);
    for (int i = 0; i < V1_CONTROLLERS; i++) {
        snprintf(mounts.v1[i], sizeof(mounts.v1[i]), "%s/%s", parent, v1_controller_names[i]);
        if (!is_file_system(mounts.v1[i], CGROUP_SUPER_MAGIC))
            mounts.v1[i][0] = '\0';
    }
    *ret_mounts = mounts;
    return 0;
}

static bool lists_controller(char *controllers, const char *wanted)
{
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, wanted) == 0)
            return true;
    return false;
}

int cgroup_of_process(pid_t pid, const char *controller, char path[PATH_MAX])
{
    AUTO(free) char *text = NULL;
    char file[32];

    snprintf(file, sizeof(file), "/proc/%d/cgroup", pid);
    int result = file_read(pid ? file : "/proc/self/cgroup", 16 * PATH_MAX, &text, NULL);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (line && lists_controller(controllers, controller)) {
            snprintf(path, PATH_MAX, "%s", strcmp(line, "/") == 0 ? "" : line);
            return 0;
        }
    }
    return result < 0 ? result : -ENOENT;
}
