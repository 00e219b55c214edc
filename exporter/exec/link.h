/*
 * What passes between `exec` and its recorder, which is a process of its own so that only it needs
 * privileges. The recorder connects to an abstract socket, since sudo closes descriptors.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "exporter/base/clock.h"
#include "exporter/base/error.h"

/* The command that starts a recorder. It is not for users. */
#define RECORDER_COMMAND "exec-recorder"

/* In this order. The recorder hangs up once it has reported. */
enum link_kind {
    LINK_REQUEST, /* the job's pid; exec's arguments, "" and its variables; standard error */
    LINK_READY,   /* the descriptors of the signal watch */
    LINK_REFUSED, /* in its place: the reason */
    LINK_STARTED,
    LINK_ENDED, /* the job's wait status */
};

enum { LINK_MAX_TEXT = 128 << 10, LINK_MAX_FDS = 2 };

struct link_message {
    enum link_kind kind;
    int32_t number;
    char *text; /* strings end to end, each with its NUL */
    size_t size;
    int fds[LINK_MAX_FDS];
    size_t fd_count;
};

struct link_name {
    char text[16];
};

/* These give a descriptor, or a negative errno. */
int link_listen(struct link_name *ret_name);
int link_connect(const char *name);
/* Of those that have connected, the first that is root's or this user's. */
int link_accept(int listener_fd);

int link_send(int fd, const struct link_message *message);
/* -EPIPE once the peer has gone, or -ETIMEDOUT. Free the message's text, and close its descriptors.
 */
int link_receive(int fd, uint64_t timeout_ns, struct link_message *ret_message);

/* Whether the recorder takes this NAME=VALUE from its caller. Others could load code into it. */
bool link_carries_variable(const char *entry);
/* So that no pipe or lock of the job's is held on to. */
void close_inherited_descriptors(void);
void redirect_to_null(int fd);
