#include "exporter/cli/status_server.h"

#include <event2/event.h>
#include <microhttpd.h>
#include <netdb.h>
#include <netinet/in.h>
#include <string.h>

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
    char address[NI_MAXHOST + NI_MAXSERV + 4];
};

DEFINE_AUTO(struct addrinfo *, freeaddrinfo)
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

/* Splits in place. The host is empty for every address. */
static bool split_address(char *text, const char **ret_host, const char **ret_port)
{
    char *colon = strrchr(text, ':'), *end = NULL;

    if (!colon || colon[1] < '0' || colon[1] > '9' || strtoul(colon + 1, &end, 10) > 65535 || *end)
        return false;
    *colon = '\0';
    bool bracketed = text[0] == '[' && colon[-1] == ']';
    if (bracketed)
        colon[-1] = '\0';
    *ret_host = text + bracketed;
    *ret_port = colon + 1;
    return bracketed ? text[1] : !strpbrk(text, ":[]");
}

static int listen_at(const struct addrinfo *address)
{
    AUTO(close) int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -errno;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (address->ai_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (bind(fd, address->ai_addr, address->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
        return -errno;
    return TAKE_FD(fd);
}

static int listen_on_host(const char *host, const char *port)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    AUTO(freeaddrinfo) struct addrinfo *found = NULL;
    int fd = -EADDRNOTAVAIL;

    if (getaddrinfo(host, port, &hints, &found) != 0)
        return fd;
    for (const struct addrinfo *at = found; at && fd < 0 && fd != -EADDRINUSE; at = at->ai_next)
        fd = listen_at(at);
    return fd;
}

static int open_socket(const char *address, struct error *error)
{
    AUTO(free) char *text = strdup(address);
    const char *host, *port;

    if (!text)
        return error_no_memory(error);
    if (!split_address(text, &host, &port))
        return error_set(
            error, -EINVAL,
            "cannot listen on \"%s\": give --listen as HOST:PORT, [IPV6]:PORT or :PORT", address);
    int fd = listen_on_host(host[0] ? host : "::", port);
    if (!host[0] && fd < 0 && fd != -EADDRINUSE) /* a host without IPv6 */
        fd = listen_on_host("0.0.0.0", port);
    if (fd < 0)
        return error_set(error, fd, "cannot listen on %s: %s; give --listen another address",
                         address, strerror(-fd));
    return fd;
}

static void name_address(struct status_server *server, int fd)
{
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof(bound);
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";

    if (getsockname(fd, (struct sockaddr *)&bound, &size) == 0)
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(server->address, sizeof(server->address), strchr(host, ':') ? "[%s]:%s" : "%s:%s",
             host, port);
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
    int fd = open_socket(listen, error);
    if (fd < 0)
        return fd;
    name_address(server, fd);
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
    return server->address;
}
