#include "exporter/exec/link.h"
#include "exporter/exec/launcher.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <poll.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#define SOCKET_TYPE (SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK)

DEFINE_AUTO(DIR *, closedir)

union rights {
    struct cmsghdr aligned;
    char bytes[CMSG_SPACE(LINK_MAX_FDS * sizeof(int))];
};

/* With no name, the kernel chooses an abstract one. */
int link_listen(struct link_name *ret_name)
{
    AUTO(close) int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t size = sizeof(address);

    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address.sun_family)) < 0 ||
        listen(fd, SOMAXCONN) < 0 || getsockname(fd, (struct sockaddr *)&address, &size) < 0)
        return -errno;
    snprintf(ret_name->text, sizeof(ret_name->text), "%.15s", address.sun_path + 1);
    return TAKE_FD(fd);
}

int link_connect(const char *name)
{
    AUTO(close) int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length = snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "%.15s", name);

    if (fd < 0 || connect(fd, (struct sockaddr *)&address,
                          offsetof(struct sockaddr_un, sun_path) + 1 + length) < 0)
        return -errno;
    return TAKE_FD(fd);
}

int link_accept(int listener_fd)
{
    for (;;) {
        AUTO(close) int fd = accept4(listener_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        struct ucred peer;

        if (fd < 0 ||
            getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) < 0)
            return -errno;
        if (peer.uid == 0 || peer.uid == geteuid())
            return TAKE_FD(fd);
    }
}

int link_send(int fd, const struct link_message *message)
{
    int32_t head[] = {message->kind, message->number};
    struct iovec parts[] = {{head, sizeof(head)}, {message->text, message->size}};
    struct msghdr packet = {.msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts)};
    size_t fds_size = message->fd_count * sizeof(int);
    union rights rights = {{CMSG_LEN(fds_size), SOL_SOCKET, SCM_RIGHTS}};

    if (message->size > LINK_MAX_TEXT)
        return -E2BIG;
    memcpy(CMSG_DATA(&rights.aligned), message->fds, fds_size);
    packet.msg_control = fds_size ? &rights : NULL;
    packet.msg_controllen = fds_size ? CMSG_SPACE(fds_size) : 0;
    return sendmsg(fd, &packet, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

int link_receive(int fd, uint64_t timeout_ns, struct link_message *ret_message)
{
    AUTO(free) char *text = calloc(1, LINK_MAX_TEXT + 1);
    int32_t head[2];
    union rights rights;
    struct iovec parts[] = {{head, sizeof(head)}, {text, LINK_MAX_TEXT}};
    struct msghdr packet = {.msg_iov = parts,
                            .msg_iovlen = ARRAY_SIZE(parts),
                            .msg_control = &rights,
                            .msg_controllen = sizeof(rights)};

    if (!text)
        return -ENOMEM;
    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){fd, POLLIN, 0}, 1, timeout_ns / NS_PER_MS)) <= 0)
        return -ETIMEDOUT;
    ssize_t size = recvmsg(fd, &packet, MSG_CMSG_CLOEXEC);
    if (size < (ssize_t)sizeof(head))
        return -EPIPE;
    *ret_message = (struct link_message){head[0], head[1], TAKE(text), .size = size - sizeof(head)};
    const struct cmsghdr *carried = CMSG_FIRSTHDR(&packet);
    if (carried && carried->cmsg_type == SCM_RIGHTS) {
        ret_message->fd_count = (carried->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(ret_message->fds, CMSG_DATA(carried), ret_message->fd_count * sizeof(int));
    }
    return 0;
}

bool link_carries_variable(const char *entry)
{
    static const char *const patterns[] = {"RUNPROBE_*", "OTEL_*",  "POLYAXON_RUN_INSTANCE",
                                           "NODE_NAME",  "*_proxy", "*_PROXY",
                                           "HOME",       "TERM",    "NO_COLOR",
                                           "LANG",       "LC_ALL",  "LC_CTYPE"};
    char name[128];

    snprintf(name, sizeof(name), "%.*s", (int)strcspn(entry, "="), entry);
    for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return entry[strlen(name)] == '=';
    return launcher_sets(name) && entry[strlen(name)] == '=';
}

/* They are those that would outlive an exec. */
void close_inherited_descriptors(void)
{
    AUTO(closedir) DIR *open_fds = opendir("/proc/self/fd");

    for (const struct dirent *entry; open_fds && (entry = readdir(open_fds));) {
        int fd = atoi(entry->d_name);
        if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
            close(fd);
    }
}

void redirect_to_null(int fd)
{
    AUTO(close) int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);

    dup2(null_fd, fd);
}
