/* The one libcurl wrapper: blocking requests over a connection that is kept until one fails. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "exporter/base/arena.h"
#include "exporter/base/error.h"

enum { HTTP_MAX_PEM_BYTES = 1 << 20 };

/* PEM text, each NULL when unset. The peer is always verified: by `ca`, or the system's roots. */
struct http_tls {
    const char *ca, *certificate, *key;
    const char *ca_file, *certificate_file, *key_file; /* optional: where each came from */
};

/* With the text that the files hold now, since they rotate. One that is gone keeps its first. */
struct http_tls http_tls_now(const struct http_tls *tls, struct arena *arena);

struct http_request {
    const char *url;            /* http or https; redirects are not followed */
    const char *const *headers; /* "Name: value", NULL-terminated; may be NULL */
    const void *body;           /* POST when set, else GET */
    size_t body_size;
    struct http_tls tls;
    uint64_t timeout_ms;  /* for the whole exchange; 0 for none */
    size_t max_body_size; /* a longer reply fails with -EMSGSIZE */
    /* When set, it gets a 2xx reply's body piece by piece. A negative errno ends the request. */
    int (*on_data)(void *context, const char *data, size_t size);
    void *context;
};

struct http_response {
    long status;
    uint64_t retry_after_s; /* from seconds or a date; 0 when absent */
    char *body;             /* NUL-terminated; never NULL after a success */
    size_t body_size;
};

struct http_client;

/* Call first from the main thread. A client serves one thread at a time. */
int http_client_new(struct http_client **ret_client);
void http_client_free(struct http_client *client);
DEFINE_AUTO(struct http_client *, http_client_free)

/* From any thread: the request under way and all later ones fail at once with -ECANCELED. */
void http_client_cancel(struct http_client *client);

/*
 * Succeeds for any HTTP status. Fails with -ETIMEDOUT, -EMSGSIZE, -ECANCELED, -EINVAL (the URL or
 * a header), -EPROTO (TLS), -ECONNREFUSED (no connection, or a hang-up), or on_data's error.
 * The error's text never holds a header or the URL's credentials.
 */
int http_send(struct http_client *client, const struct http_request *request,
              struct http_response *ret_response, struct error *error);
void http_response_done(struct http_response *response);

/* For a path segment or a query value. `out` takes 3 * strlen(text) + 1 bytes. */
void url_escape(char *out, const char *text);
