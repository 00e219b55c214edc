#include "exporter/probe/cgroup_notices.h"

#include <string.h>
#include <sys/param.h>

#include "exporter/base/clock.h"
#include "exporter/probe/loader.h"

#include "bpf/cgroups.skel.h"

enum { RING_SIZE = 256 * 1024 };

struct cgroup_notices {
    struct loader loader;
    cgroup_notice_handler handler;
    void *context;
};

static int on_record(void *context, void *record, size_t size)
{
    const struct cgroup_notices *notices = context;
    struct cgroup_notice notice = {0};

    memcpy(&notice, record, MIN(size, sizeof(notice)));
    notice.time_ns = clock_from_kernel_ns(notice.time_ns);
    notices->handler(notices->context, &notice);
    return 0;
}

int cgroup_notices_start(const char *root, cgroup_notice_handler handler, void *context,
                         struct cgroup_notices **ret_notices, struct error *error)
{
    AUTO(cgroup_notices_free) struct cgroup_notices *notices = calloc(1, sizeof(*notices));

    if (!notices || !LOADER_OPEN(&notices->loader, cgroups))
        return error_no_memory(error);
    notices->handler = handler;
    notices->context = context;
    loader_size_map(&notices->loader, "events", RING_SIZE);
    int result = loader_load(&notices->loader, root, on_record, notices, error)
                     ?: loader_attach_all(&notices->loader, error);
    if (result < 0)
        return error_set(error, result, "cannot follow cgroups: %s", error->text);
    *ret_notices = TAKE(notices);
    return 0;
}

void cgroup_notices_free(struct cgroup_notices *notices)
{
    if (notices)
        loader_done(&notices->loader);
    free(notices);
}

int cgroup_notices_fd(const struct cgroup_notices *notices)
{
    return ring_buffer__epoll_fd(notices->loader.ring);
}

void cgroup_notices_read(struct cgroup_notices *notices)
{
    if (notices)
        ring_buffer__consume(notices->loader.ring);
}

uint64_t cgroup_notices_lost(const struct cgroup_notices *notices)
{
    return notices ? notices->loader.losses[LOSS_RING_FULL] : 0;
}

uint64_t cgroup_notices_kernel_memory(const struct cgroup_notices *notices, unsigned cpus)
{
    return notices ? loader_kernel_memory(&notices->loader, cpus) : 0;
}
