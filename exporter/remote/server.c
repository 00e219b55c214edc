#include "exporter/remote/server.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "exporter/base/arena.h"
#include "exporter/base/file.h"
#include "exporter/base/log.h"
#include "exporter/base/random.h"
#include "exporter/base/text.h"
#include "exporter/base/token.h"
#include "exporter/net/backoff.h"

enum { HTTP_TOO_MANY = 429 };

struct remote_server {
    struct remote_access access;
    struct remote_policy policy;
    struct http_client *client;
    char *url, *ca, *certificate, *key, *authorization;
};

static int read_file(const char *path, size_t max_size, char **ret_text, struct error *error)
{
    int result = path ? file_read(path, max_size, ret_text, NULL) : 0;

    return result < 0 ? error_set(error, -EIO, "cannot read %s: %s", path, strerror(-result)) : 0;
}

static int load_token(struct remote_server *server, struct error *error)
{
    free(TAKE(server->authorization));
    return token_load_header(server->access.token_file, server->access.token,
                             "the token's variable", server->policy.token_scheme,
                             &server->authorization, error) < 0
               ? -EIO
               : 0;
}

int remote_server_new(const struct remote_access *access, const struct remote_policy *policy,
                      struct remote_server **ret_server, struct error *error)
{
    AUTO(remote_server_free) struct remote_server *server = calloc(1, sizeof(*server));
    size_t length = strlen(access->url);

    while (length > 0 && access->url[length - 1] == '/')
        length--;
    if (!server || !(server->url = strndup(access->url, length)) ||
        http_client_new(&server->client) < 0)
        return error_no_memory(error);
    server->access = *access;
    server->policy = *policy;
    if (load_token(server, error) < 0 ||
        read_file(access->ca_file, HTTP_MAX_PEM_BYTES, &server->ca, error) < 0 ||
        read_file(access->cert_file, HTTP_MAX_PEM_BYTES, &server->certificate, error) < 0 ||
        read_file(access->key_file, HTTP_MAX_PEM_BYTES, &server->key, error) < 0)
        return -EIO;
    *ret_server = TAKE(server);
    return 0;
}

void remote_server_free(struct remote_server *server)
{
    if (!server)
        return;
    http_client_free(server->client);
    free(server->url);
    free(server->ca);
    free(server->certificate);
    free(server->key);
    free(server->authorization);
    free(server);
}

const char *remote_server_url(const struct remote_server *server)
{
    return server->url;
}

/* A user's own Authorization header beats the token. */
static const char **list_headers(const struct remote_server *server, const struct remote_body *body,
                                 struct arena *arena)
{
    bool needs_token = server->authorization;
    size_t count = 0;

    while (server->access.headers && server->access.headers[count])
        count++;
    const char **headers = arena_alloc(arena, (count + 4) * sizeof(*headers));
    if (!headers)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        headers[i] = server->access.headers[i];
        needs_token &= strncasecmp(headers[i], "Authorization:", strlen("Authorization:")) != 0;
    }
    headers[count++] = "Accept: application/json";
    if (needs_token)
        headers[count++] = server->authorization;
    if (body)
        headers[count] = body->content_type;
    return headers;
}

static bool is_transient(int result, long status)
{
    return result == -ECONNREFUSED ||
           (result == 0 && (status == HTTP_TOO_MANY || status / 100 == 5));
}

static void pause_before_retry(struct backoff *backoff, const struct http_response *response)
{
    uint64_t ns = backoff_next_ns(backoff, response->retry_after_s * NS_PER_S,
                                  response->status != HTTP_TOO_MANY, random_id());

    log_debug("trying again in %.1f s", seconds_of(ns));
    nanosleep((struct timespec[]){timespec_of(ns)}, NULL);
}

static int send_with_retries(struct remote_server *server, const struct http_request *request,
                             struct http_response *response, struct error *error)
{
    struct backoff backoff = {0};

    for (int attempt = 1;; attempt++) {
        http_response_done(response);
        int result = http_send(server->client, request, response, error);
        if (!is_transient(result, response->status) || attempt >= server->policy.attempts ||
            response->retry_after_s > server->policy.max_pause_s)
            return result == -EINVAL ? -EIO : result;
        pause_before_retry(&backoff, response);
    }
}

struct remote_quote remote_quote(const struct remote_server *server,
                                 const struct http_response *response)
{
    return quote_reply(response, server->access.headers, server->authorization);
}

static int explain_status(const struct remote_server *server, const struct http_response *response,
                          struct error *error)
{
    struct remote_quote detail = remote_quote(server, response);
    long status = response->status;

    if (status == 401 || status == 403)
        return error_set(error, -EACCES, "%s refused access (HTTP %ld)%s%s; check %s", server->url,
                         status, detail.text[0] ? ": " : "", detail.text,
                         server->policy.token_hint);
    if (status / 100 == 3)
        TEXT_COPY(detail.text, "a redirect, which is not followed; give the final URL");
    else if (response->retry_after_s)
        snprintf(detail.text, sizeof(detail.text), "try again in %" PRIu64 " s",
                 response->retry_after_s);
    return error_set(error, status == 404 ? -ENOENT : -EIO, "%s answered HTTP %ld%s%s", server->url,
                     status, detail.text[0] ? ": " : "", detail.text);
}

int remote_send(struct remote_server *server, const char *path, const struct remote_body *body,
                struct http_response *response, struct error *error)
{
    AUTO_ARENA arena = {0};
    size_t url_size = strlen(server->url) + strlen(path) + 1;
    char *url = arena_alloc(&arena, url_size);
    int result = load_token(server, error);
    const struct http_request request = {
        .url = url,
        .headers = list_headers(server, body, &arena),
        .body = body ? body->data : NULL,
        .body_size = body ? body->size : 0,
        .tls = {server->ca, server->certificate, server->key, server->access.ca_file,
                server->access.cert_file, server->access.key_file},
        .timeout_ms = server->policy.timeout_s * 1000,
        .max_body_size = server->policy.max_reply_size,
    };

    if (result < 0 || !url || !request.headers)
        return result ?: error_no_memory(error);
    snprintf(url, url_size, "%s%s", server->url, path);
    log_debug("%s %s", body ? "POST" : "GET", url);
    result = send_with_retries(server, &request, response, error);
    return result < 0 || response->status / 100 == 2 ? result
                                                     : explain_status(server, response, error);
}
