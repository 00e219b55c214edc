#include "exporter/agent/status_server.h"

#include <event2/event.h>
#include <microhttpd.h>
#include <string.h>

#include "exporter/net/listener.h"
#include "exporter/net/peer.h"

enum {
    MAX_CONNECTIONS = 64,
    MAX_CONNECTIONS_PER_PEER = 16, /* so that one client cannot shut out the kubelet's probes */
    MAX_REQUEST_BYTES = 16 << 10,
    CONNECTION_LIFE_S = 10,
};

struct status_server {
    struct status_handlers handlers;
    struct event_base *base;
    struct MHD_Daemon *daemon;
    struct event *work;
    bool closed_one;
    struct listener_address address;
};

DEFINE_AUTO(struct MHD_Response *, MHD_destroy_response)

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status, const char *type,
                               const char *body, size_t size)
{
    AUTO(MHD_destroy_response)
    struct MHD_Response *response =
        MHD_create_response_from_buffer(size, (void *)body, MHD_RESPMEM_MUST_COPY);

    if (!response || !MHD_add_response_header(response, "Content-Type", type) ||
        !MHD_add_response_header(response, "Connection", "close") ||
        (status == MHD_HTTP_METHOD_NOT_ALLOWED &&
         !MHD_add_response_header(response, "Allow", "GET, HEAD")))
        return MHD_NO;
    return MHD_queue_response(connection, status, response);
}

static enum MHD_Result respond_text(struct MHD_Connection *connection, unsigned status,
                                    const char *text)
{
    return respond(connection, status, "text/plain; charset=utf-8", text, strlen(text));
}

static enum MHD_Result respond_metrics(const struct status_handlers *handlers,
                                       struct MHD_Connection *connection)
{
    AUTO(free) char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    bool failed = !out || handlers->metrics(handlers->context, out) < 0 || ferror(out);

    if ((out && fclose(out) != 0) || failed)
        return respond_text(connection, MHD_HTTP_INTERNAL_SERVER_ERROR, "cannot collect metrics\n");
    return respond(connection, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", text, size);
}

/* Answers at the end of the headers, so a request's body is never read. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *upload, size_t *upload_size, void **request_state)
{
    const struct status_handlers *handlers = &((struct status_server *)context)->handlers;

    (void)version, (void)upload, (void)upload_size, (void)request_state;
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return respond_text(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "use GET\n");
    if (strcmp(path, "/healthz") == 0)
        return respond_text(connection, MHD_HTTP_OK, "ok\n");
    if (strcmp(path, "/readyz") == 0)
        return handlers->ready(handlers->context)
                   ? respond_text(connection, MHD_HTTP_OK, "ok\n")
                   : respond_text(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "not ready\n");
    int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    if (strcmp(path, "/metrics") == 0 && handlers->private_metrics && !peer_is_on_loopback(fd))
        return respond_text(
            connection, MHD_HTTP_FORBIDDEN,
            "metrics are served only on loopback; in the chart, set scrape.enabled\n");
    if (strcmp(path, "/metrics") == 0)
        return respond_metrics(handlers, connection);
    return respond_text(connection, MHD_HTTP_NOT_FOUND, "try /healthz, /readyz or /metrics\n");
}

static void hang_up(evutil_socket_t unused, short what, void *connection)
{
    (void)unused, (void)what;
    shutdown(MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
             SHUT_RDWR);
}

/* The library's own timeout restarts with every byte, so a slow client could stay for ever. */
static void on_connection(void *context, struct MHD_Connection *connection, void **deadline,
                          enum MHD_ConnectionNotificationCode change)
{
    struct status_server *server = context;

    if (change == MHD_CONNECTION_NOTIFY_STARTED) {
        *deadline = evtimer_new(server->base, hang_up, connection);
        if (!*deadline || event_add(*deadline, &(struct timeval){CONNECTION_LIFE_S, 0}) < 0)
            hang_up(-1, 0, connection);
        return;
    }
    if (*deadline)
        event_free(TAKE(*deadline));
    server->closed_one = true;
}

static void on_work(evutil_socket_t fd, short what, void *context)
{
    struct status_server *server = context;
    MHD_UNSIGNED_LONG_LONG wait_ms = 0;

    (void)fd, (void)what;
    MHD_run(server->daemon);
    /* At its limit the library stops listening, and starts again only in the run after a close. */
    if (TAKE_OR(server->closed_one, false) ||
        MHD_get_timeout(server->daemon, &wait_ms) == MHD_YES) {
        event_add(server->work, &(struct timeval){wait_ms / 1000, wait_ms % 1000 * 1000});
    } else {
        event_del(server->work);
        event_add(server->work, NULL);
    }
}

/* The daemon takes `fd`. */
static bool start(struct status_server *server, int fd)
{
    /* clang-format off */
    server->daemon = MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, on_request, server,
        MHD_OPTION_LISTEN_SOCKET, fd,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
        MHD_OPTION_PER_IP_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS_PER_PEER,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)MAX_REQUEST_BYTES,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)CONNECTION_LIFE_S,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_END);
    /* clang-format on */
    if (!server->daemon)
        return false;
    int epoll_fd = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    server->work = event_new(server->base, epoll_fd, EV_READ | EV_PERSIST, on_work, server);
    return server->work && event_add(server->work, &(struct timeval){0}) == 0;
}

int status_server_new(struct event_base *base, const char *listen,
                      const struct status_handlers *handlers, struct status_server **ret_server,
                      struct error *error)
{
    AUTO(status_server_free) struct status_server *server = calloc(1, sizeof(*server));

    if (!server)
        return error_no_memory(error);
    server->handlers = *handlers;
    server->base = base;
    int fd = listener_open(listen, error);
    if (fd < 0)
        return fd;
    server->address = listener_address(fd);
    if (!start(server, fd))
        return error_set(error, -EIO, "cannot serve on %s: %s", listen, strerror(errno));
    *ret_server = TAKE(server);
    return 0;
}

void status_server_free(struct status_server *server)
{
    if (!server)
        return;
    if (server->work)
        event_free(server->work);
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    free(server);
}

const char *status_server_address(const struct status_server *server)
{
    return server->address.text;
}
