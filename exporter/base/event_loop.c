#include "exporter/base/event_loop.h"

#include <errno.h>
#include <sys/param.h>

#include "exporter/base/clock.h"

int event_loop_open(struct event_loop *loop, bool precise_timers)
{
    struct event_config *config = event_config_new();

    if (!config)
        return -ENOMEM;
    event_config_set_flag(config, precise_timers ? EVENT_BASE_FLAG_PRECISE_TIMER : 0);
    loop->base = loop->base ?: event_base_new_with_config(config);
    event_config_free(config);
    return loop->base ? 0 : -ENOMEM;
}

void event_loop_done(struct event_loop *loop)
{
    while (loop->watcher_count)
        event_free(loop->watchers[--loop->watcher_count]);
    if (loop->base)
        event_base_free(loop->base);
}

static struct event *add(struct event_loop *loop, int fd, short what, event_callback_fn callback,
                         void *context)
{
    struct event *watcher = loop->watcher_count < LOOP_MAX_WATCHERS
                                ? event_new(loop->base, fd, what, callback, context)
                                : NULL;

    if (watcher)
        loop->watchers[loop->watcher_count++] = watcher;
    loop->failed |= !watcher;
    return watcher;
}

struct event *event_loop_watch(struct event_loop *loop, int fd, event_callback_fn callback,
                               void *context)
{
    struct event *watcher = add(loop, fd, EV_READ | EV_PERSIST, callback, context);

    loop->failed |= watcher && event_add(watcher, NULL) < 0;
    return watcher;
}

struct event *event_loop_timer(struct event_loop *loop, uint64_t interval_ns,
                               event_callback_fn callback, void *context)
{
    struct event *timer = add(loop, -1, interval_ns ? EV_PERSIST : 0, callback, context);

    if (timer && interval_ns)
        timer_set(timer, interval_ns);
    return timer;
}

void timer_set(struct event *timer, uint64_t delay_ns)
{
    uint64_t us = howmany(delay_ns, NS_PER_US);

    event_base_update_cache_time(event_get_base(timer));
    event_add(timer, &(struct timeval){(time_t)(us / 1000000), (suseconds_t)(us % 1000000)});
}
