/* drive_status_server LISTEN: prints its address, and serves until standard input ends. */
#include <event2/event.h>

#include "exporter/agent/status_server.h"

/* The last byte of input: 'r' for ready, 'f' for failing metrics. */
static char mode;

static bool is_ready(void *context)
{
    return *(char *)context == 'r';
}

static int write_metrics(void *context, FILE *out)
{
    for (int i = 0; i < 300000; i++)
        fprintf(out, "series{n=\"%d\"} 1\n", i);
    return *(char *)context == 'f' ? -EIO : 0;
}

static void on_input(evutil_socket_t fd, short what, void *base)
{
    (void)what;
    if (read(fd, &mode, 1) == 1)
        puts("set");
    else
        event_base_loopbreak(base);
}

int main(int argc, char **argv)
{
    const struct status_handlers handlers = {is_ready, write_metrics, .context = &mode};
    struct event_base *base = event_base_new();
    struct event *input = event_new(base, STDIN_FILENO, EV_READ | EV_PERSIST, on_input, base);
    struct status_server *server = NULL;
    struct error error;
    int result = status_server_new(base, argv[argc - 1], &handlers, &server, &error);

    setlinebuf(stdout);
    puts(result < 0 ? error.text : status_server_address(server));
    if (result == 0 && event_add(input, NULL) == 0)
        event_base_dispatch(base);
    status_server_free(server);
    event_free(input);
    event_base_free(base);
    return result < 0;
}
