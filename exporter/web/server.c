/* Each connection has a thread, so that a slow backend holds up only the request that met it. */
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <utlist.h>

#include "exporter/base/clock.h"
#include "exporter/base/exit.h"
#include "exporter/base/signals.h"
#include "exporter/net/listener.h"
#include "exporter/reader/reading.h"
#include "exporter/render/html_page.h"
#include "exporter/web/access.h"
#include "exporter/web/gate.h"
#include "exporter/web/pages.h"
#include "exporter/web/server.h"

enum {
    MAX_CONNECTIONS = 128,
    MAX_CONNECTIONS_PER_PEER = 112, /* leaves room for the kubelet beside a busy ingress */
    MAX_REQUEST_BYTES = 16 << 10,
    REQUEST_LIFE_S = 10,
    ANSWER_LIFE_S = 120,
    STOP_GRACE_S = 2,
    TICK_MS = 500,
};

struct visitor {
    int fd;
    char *target; /* of its one request */
    _Atomic uint64_t deadline_ns;
    struct visitor *prev, *next;
};

struct server {
    const struct settings *settings;
    struct serve_access access;
    struct serving serving;
    struct gate gate;
    pthread_mutex_t lock; /* of `visitors` */
    struct visitor *visitors;
};

DEFINE_AUTO(struct MHD_Response *, MHD_destroy_response)

static uint64_t seconds_from_now(int seconds)
{
    return clock_monotonic_ns() + seconds * NS_PER_S;
}

/* A page's own policy, in its head, is stricter still. */
static bool add_headers(struct MHD_Response *response, const struct page *page, const char *type)
{
    char policy[192];

    snprintf(
        policy, sizeof(policy),
        "default-src 'none'; style-src 'unsafe-inline'; script-src '%s'; frame-ancestors 'none'",
        html_script_hash().text);
    const char *const headers[][2] = {
        {"Content-Type", type},
        {"Content-Security-Policy", policy},
        {"X-Content-Type-Options", "nosniff"},
        {"Referrer-Policy", "no-referrer"},
        {"Cross-Origin-Resource-Policy", "same-origin"},
        {"Cache-Control", "no-store"},
        {"Connection", "close"},
        {"Location", page->location},
        {"Content-Disposition", page->type == PAGE_PROFILE ? "attachment" : NULL},
        {"Allow", page->status == MHD_HTTP_METHOD_NOT_ALLOWED ? "GET, HEAD" : NULL},
        {"Retry-After", page->status == MHD_HTTP_SERVICE_UNAVAILABLE ? "5" : NULL},
        {"WWW-Authenticate",
         page->status == MHD_HTTP_UNAUTHORIZED ? "Basic realm=\"runprobe\"" : NULL},
    };

    for (size_t i = 0; i < ARRAY_SIZE(headers); i++)
        if (headers[i][1] && !MHD_add_response_header(response, headers[i][0], headers[i][1]))
            return false;
    return true;
}

static enum MHD_Result respond(struct MHD_Connection *connection, const struct page *page,
                               const char *type, const char *body, size_t size)
{
    AUTO(MHD_destroy_response)
    struct MHD_Response *response =
        MHD_create_response_from_buffer(size, (void *)body, MHD_RESPMEM_MUST_COPY);

    if (!response || !add_headers(response, page, type))
        return MHD_NO;
    return MHD_queue_response(connection, page->status, response);
}

static struct visitor *visitor_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

/* The library gives a handler only the unescaped path, in which an id's slashes are lost. */
static void *on_target(void *context, const char *target, struct MHD_Connection *connection)
{
    struct visitor *visitor = visitor_of(connection);

    (void)context;
    if (visitor && !visitor->target)
        visitor->target = strdup(target ?: "");
    return NULL;
}

static enum MHD_Result note_argument(void *context, enum MHD_ValueKind kind, const char *key,
                                     const char *value)
{
    struct page_request *request = context;
    const struct {
        const char *key, **value;
    } fields[] = {{"q", &request->search},      {"limit", &request->limit},
                  {"before", &request->before}, {"from", &request->from},
                  {"to", &request->to},         {"compare", &request->compare}};

    (void)kind;
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        if (strcmp(key, fields[i].key) == 0 && !*fields[i].value)
            *fields[i].value = value;
    if (strcmp(key, "run") == 0 && value && value[0] &&
        request->tick_count++ < ARRAY_SIZE(request->ticked))
        request->ticked[request->tick_count - 1] = value;
    return MHD_YES;
}

static void read_and_answer(struct server *server, struct MHD_Connection *connection,
                            const struct page_request *request, struct page *page)
{
    visitor_of(connection)->deadline_ns = seconds_from_now(ANSWER_LIFE_S);
    if (!gate_enter(&server->gate)) {
        page_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "The server is busy. Try again.", page);
        return;
    }
    page_answer(server->settings, &server->serving, request, page);
    gate_leave(&server->gate);
}

static void answer(struct server *server, struct MHD_Connection *connection, const char *method,
                   struct page *page)
{
    static const char *const reasons[] = {
        [REFUSAL_TOKEN] =
            "Give the token as a bearer token, or as the password with any user name.",
        [REFUSAL_HOST] = "Without --token-file, this server answers only to the name localhost or "
                         "to a loopback address.",
        [REFUSAL_USER] =
            "Without --token-file, this server answers only the user who started it, and root.",
    };
    struct page_request request = {.target = visitor_of(connection)->target};
    enum serve_refusal refusal = serve_access_refusal(&server->access, connection);

    MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, note_argument, &request);
    if (refusal)
        page_refuse(&request, refusal == REFUSAL_TOKEN ? MHD_HTTP_UNAUTHORIZED : MHD_HTTP_FORBIDDEN,
                    reasons[refusal], page);
    else if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        page_refuse(&request, MHD_HTTP_METHOD_NOT_ALLOWED, "Use GET.", page);
    else
        read_and_answer(server, connection, &request, page);
}

/* Answers at the end of the headers, so a request's body is never read. */
static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, void **request_state)
{
    static const char *const types[] = {[PAGE_HTML] = "text/html; charset=utf-8",
                                        [PAGE_JSON] = "application/json",
                                        [PAGE_PROFILE] = "application/octet-stream"};
    const struct visitor *visitor = visitor_of(connection);
    struct page page = {.status = MHD_HTTP_OK};
    AUTO(free) char *body = NULL;
    size_t size = 0;

    (void)version, (void)upload, (void)upload_size, (void)request_state;
    if (strcmp(path, "/healthz") == 0)
        return respond(connection, &page, "text/plain; charset=utf-8", "ok\n", strlen("ok\n"));
    if (!visitor || !visitor->target || !(page.body = open_memstream(&body, &size)))
        return MHD_NO;
    answer(server, connection, method, &page);
    bool failed = ferror(page.body);
    failed |= fclose(page.body) != 0;
    enum MHD_Result result =
        failed ? MHD_NO : respond(connection, &page, types[page.type], body, size);
    free(page.location);
    return result;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode change)
{
    int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    struct server *server = context;
    struct visitor *visitor = *state;

    pthread_mutex_lock(&server->lock);
    if (change == MHD_CONNECTION_NOTIFY_CLOSED) {
        if (visitor) {
            DL_DELETE(server->visitors, visitor);
            free(visitor->target);
        }
        free(TAKE(*state));
    } else if ((*state = visitor = calloc(1, sizeof(*visitor)))) {
        visitor->fd = fd;
        visitor->deadline_ns = seconds_from_now(REQUEST_LIFE_S);
        DL_APPEND(server->visitors, visitor);
    } else {
        shutdown(fd, SHUT_RDWR);
    }
    pthread_mutex_unlock(&server->lock);
}

/* The library's own timeout restarts with every byte, so a slow client could stay for ever. */
static void hang_up_on_the_late(struct server *server)
{
    struct visitor *visitor;

    pthread_mutex_lock(&server->lock);
    DL_FOREACH (server->visitors, visitor)
        if (visitor->deadline_ns < clock_monotonic_ns())
            shutdown(visitor->fd, SHUT_RDWR);
    pthread_mutex_unlock(&server->lock);
}

/* The daemon takes `fd`. */
static struct MHD_Daemon *start(struct server *server, int fd)
{
    /* clang-format off */
    return MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC,
        0, NULL, NULL, on_request, server,
        MHD_OPTION_LISTEN_SOCKET, fd,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
        MHD_OPTION_PER_IP_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS_PER_PEER,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)MAX_REQUEST_BYTES,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_URI_LOG_CALLBACK, on_target, NULL,
        MHD_OPTION_END);
    /* clang-format on */
}

/* A read cannot be interrupted, and has nothing to save, so one that hangs is left behind. */
static void stop(struct server *server, struct MHD_Daemon *daemon)
{
    uint64_t deadline_ns = seconds_from_now(STOP_GRACE_S);

    while (!gate_close(&server->gate)) {
        if (clock_monotonic_ns() > deadline_ns)
            _exit(EXIT_DONE);
        poll(NULL, 0, TICK_MS);
    }
    MHD_stop_daemon(daemon);
}

static int serve(struct server *server, int signal_fd, struct error *error)
{
    AUTO(close) int fd = listener_open(server->settings->listen, error);

    if (fd < 0)
        return fd;
    struct listener_address address = listener_address(fd);
    if (serve_access_init(&server->access, server->settings, address.text, error))
        return -EINVAL;
    struct MHD_Daemon *daemon = start(server, TAKE_FD(fd));
    if (!daemon)
        return error_set(error, -EIO, "cannot serve on %s: %s", address.text, strerror(errno));
    log_info("serving reports at http://%s/", address.text);
    while (poll(&(struct pollfd){.fd = signal_fd, .events = POLLIN}, 1, TICK_MS) <= 0)
        hang_up_on_the_late(server);
    stop(server, daemon);
    return 0;
}

int command_serve(const struct settings *settings)
{
    AUTO(close) int signal_fd = signals_to_fd((const int[]){SIGINT, SIGTERM, 0});
    struct server server = {.settings = settings, .lock = PTHREAD_MUTEX_INITIALIZER};
    struct error error;

    gate_init(&server.gate);
    int result =
        serving_init(&server.serving, settings, &error) ?: serve(&server, signal_fd, &error);
    serving_done(&server.serving);
    return result < 0 ? command_fail(&error) : EXIT_DONE;
}
