/* An HTTP API under one base URL: its credentials, bounded retries, and errors of one line. */
#pragma once

#include "exporter/net/http.h"
#include "exporter/remote/quote.h"

/* Strings are NULL when unset, and must outlive the server. */
struct remote_access {
    const char *url; /* holds no login */
    const char *token;
    const char *token_file;     /* beats `token`; read for each request, since tokens rotate */
    const char *const *headers; /* NULL-terminated */
    const char *ca_file, *cert_file, *key_file;
};

struct remote_policy {
    const char *token_scheme; /* "Bearer" */
    const char *token_hint;   /* how a user gives a token */
    int attempts;
    uint64_t timeout_s, max_pause_s;
    size_t max_reply_size;
};

struct remote_body {
    const char *content_type; /* the whole header */
    const char *data;
    size_t size;
};

struct remote_server;

int remote_server_new(const struct remote_access *access, const struct remote_policy *policy,
                      struct remote_server **ret_server, struct error *error);
void remote_server_free(struct remote_server *server);
DEFINE_AUTO(struct remote_server *, remote_server_free)

/* The base URL, without a slash at its end. */
const char *remote_server_url(const struct remote_server *server);

#define AUTO_RESPONSE __attribute__((cleanup(http_response_done))) struct http_response

/*
 * A GET, or a POST of `body`, which must be safe to repeat. Succeeds for a 2xx status. Fails with
 * -ENOENT only for 404. Release the response, which starts as {0}, in every case.
 */
int remote_send(struct remote_server *server, const char *path, const struct remote_body *body,
                struct http_response *response, struct error *error);

/* The start of the reply, with the token and every header's value masked. */
struct remote_quote remote_quote(const struct remote_server *server,
                                 const struct http_response *response);
