/*
 * Hands out sockets over its standard input, a Unix socket. A socket stays with the cgroup and the
 * network namespace in which it was made, so a test can act as a pod from its own process.
 */
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static int hand_over(int fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fd))] = {0};
    char byte = 0;
    struct msghdr message = {
        .msg_iov = &(struct iovec){&byte, 1},
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof(control),
    };
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);

    *header = (struct cmsghdr){CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &fd, sizeof(fd));
    if (sendmsg(STDIN_FILENO, &message, 0) < 0 || close(fd) < 0)
        return -1;
    /* The second byte says that the test now holds the only reference. */
    return write(STDIN_FILENO, &byte, 1) == 1 ? 0 : -1;
}

int main(void)
{
    unsigned char family_and_type[2];

    while (read(STDIN_FILENO, family_and_type, 2) == 2) {
        int fd = socket(family_and_type[0], family_and_type[1], 0);
        if (fd < 0 || hand_over(fd) < 0) {
            perror("socket_maker");
            return 1;
        }
    }
    return 0;
}
