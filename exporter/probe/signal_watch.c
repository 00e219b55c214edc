#include "exporter/probe/signal_watch.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "exporter/probe/loader.h"

#include "bpf/signals.skel.h"

int signal_watch_start(const char *cgroup, pid_t supervisor, pid_t job,
                       int ret_fds[SIGNAL_WATCH_FDS], struct error *error)
{
    __attribute__((cleanup(loader_done))) struct loader loader = {0};
    struct signals_bpf *skeleton = LOADER_OPEN(&loader, signals);
    struct stat namespace;

    if (!skeleton)
        return error_no_memory(error);
    if (stat("/proc/self/ns/pid", &namespace) < 0)
        return error_set(error, -errno, "cannot read /proc/self/ns/pid: %s", strerror(errno));
    skeleton->rodata->parties = (struct signal_parties){namespace.st_ino, supervisor, job};
    int result =
        loader_load(&loader, cgroup, NULL, NULL, error) ?: loader_attach_all(&loader, error);
    if (result < 0)
        return error_set(error, result, "cannot follow signals: %s", error->text);
    ret_fds[SIGNAL_WATCH_LINK] = fcntl(bpf_link__fd(loader.links[0]), F_DUPFD_CLOEXEC, 0);
    ret_fds[SIGNAL_WATCH_MAP] = fcntl(bpf_map__fd(skeleton->maps.times), F_DUPFD_CLOEXEC, 0);
    return 0;
}
