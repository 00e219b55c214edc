/* libevent's loop, which here owns its watchers. A failure sticks, so a builder checks once. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

#define LOOP_CALLBACK(name)                                                                        \
    static void name(evutil_socket_t fd __attribute__((unused)),                                   \
                     short what __attribute__((unused)), void *context)

enum { LOOP_MAX_WATCHERS = 24 };

/* Starts as {0}. */
struct event_loop {
    struct event_base *base;
    struct event *watchers[LOOP_MAX_WATCHERS];
    size_t watcher_count;
    bool failed;
};

/* Makes `base`, unless there is one. */
int event_loop_open(struct event_loop *loop, bool precise_timers);
void event_loop_done(struct event_loop *loop);

/* Calls back whenever `fd` is readable. */
struct event *event_loop_watch(struct event_loop *loop, int fd, event_callback_fn callback,
                               void *context);
/* Calls back at each `interval_ns` or, with 0, once after each timer_set(). */
struct event *event_loop_timer(struct event_loop *loop, uint64_t interval_ns,
                               event_callback_fn callback, void *context);
void timer_set(struct event *timer, uint64_t delay_ns);
