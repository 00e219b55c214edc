#include "exporter/net/http.h"

#include <curl/curl.h>
#include <limits.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "exporter/base/file.h"
#include "exporter/net/proxy.h"

enum { DEFAULT_MAX_BODY_SIZE = 4 << 20, CONNECT_TIMEOUT_S = 30, KEEPALIVE_S = 15 };

/* The multi interface, because only its wait can be woken from another thread. */
struct http_client {
    CURLM *multi; /* made at the first request: a child process would inherit its descriptors */
    CURL *easy;
    int cancel_fd;
    _Atomic bool cancelled;
};

struct exchange {
    struct http_client *client;
    const struct http_request *request;
    CURLU *url;
    char *host;
    struct curl_slist *headers;
    struct http_response response;
    size_t capacity;
    int body_failure;
    char detail[CURL_ERROR_SIZE];
};

int http_client_new(struct http_client **ret_client)
{
    AUTO(http_client_free) struct http_client *client = calloc(1, sizeof(*client));

    if (!client)
        return -ENOMEM;
    client->cancel_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (client->cancel_fd < 0)
        return -errno;
    client->easy = curl_easy_init(); /* also sets up libcurl, once */
    if (!client->easy)
        return -ENOMEM;
    *ret_client = TAKE(client);
    return 0;
}

void http_client_free(struct http_client *client)
{
    if (!client)
        return;
    curl_easy_cleanup(client->easy);
    curl_multi_cleanup(client->multi);
    close_at_exit(&client->cancel_fd);
    free(client);
}

void http_client_cancel(struct http_client *client)
{
    client->cancelled = true;
    eventfd_write(client->cancel_fd, 1);
}

void http_response_done(struct http_response *response)
{
    free(response->body);
    *response = (struct http_response){0};
}

static size_t body_limit(const struct http_request *request)
{
    return request->max_body_size ? request->max_body_size : DEFAULT_MAX_BODY_SIZE;
}

static int keep_body(struct exchange *exchange, const char *data, size_t size)
{
    struct http_response *response = &exchange->response;

    if (size > body_limit(exchange->request) - response->body_size)
        return -EMSGSIZE;
    if (response->body_size + size >= exchange->capacity) {
        size_t capacity = 2 * response->body_size + size + 1;
        char *grown = realloc(response->body, capacity);
        if (!grown)
            return -ENOMEM;
        response->body = grown;
        exchange->capacity = capacity;
    }
    memcpy(response->body + response->body_size, data, size);
    response->body_size += size;
    response->body[response->body_size] = '\0';
    return 0;
}

static size_t on_body(char *data, size_t one, size_t size, void *context)
{
    struct exchange *exchange = context;
    const struct http_request *request = exchange->request;
    long status = 0;

    curl_easy_getinfo(exchange->client->easy, CURLINFO_RESPONSE_CODE, &status);
    int result = request->on_data && status / 100 == 2
                     ? request->on_data(request->context, data, size)
                     : keep_body(exchange, data, size);
    if (result >= 0)
        return one * size;
    exchange->body_failure = result;
    return size + 1;
}

static int parse_url(struct exchange *exchange, struct error *error)
{
    exchange->url = curl_url();
    if (!exchange->url)
        return error_no_memory(error);
    CURLUcode code = curl_url_set(exchange->url, CURLUPART_URL, exchange->request->url, 0);
    if (code == CURLUE_OK)
        code = curl_url_get(exchange->url, CURLUPART_HOST, &exchange->host, 0);
    if (code != CURLUE_OK)
        return error_set(error, -EINVAL, "not an http or https URL: %s", curl_url_strerror(code));
    return 0;
}

static bool add_header(struct exchange *exchange, const char *header)
{
    struct curl_slist *headers = curl_slist_append(exchange->headers, header);

    if (headers)
        exchange->headers = headers;
    return headers;
}

static int list_headers(struct exchange *exchange, struct error *error)
{
    for (const char *const *header = exchange->request->headers; header && *header; header++) {
        if (strpbrk(*header, "\r\n") || !strchr(*header, ':'))
            return error_set(error, -EINVAL, "a request header is not one line of Name: value");
        if (!add_header(exchange, *header))
            return error_no_memory(error);
    }
    /* Otherwise a large body waits a second for a 100 Continue that many servers never send. */
    return add_header(exchange, "Expect:") ? 0 : error_no_memory(error);
}

/* A pipe, as from a shell's <(...), can be read only once. */
static const char *read_again(const char *path, const char *first, struct arena *arena)
{
    AUTO(free) char *text = NULL;
    struct stat status;
    size_t size = 0;

    if (path && stat(path, &status) == 0 && S_ISREG(status.st_mode))
        file_read(path, HTTP_MAX_PEM_BYTES, &text, &size);
    char *copy = size ? arena_alloc(arena, size + 1) : NULL;
    return copy ? memcpy(copy, text, size) : first;
}

struct http_tls http_tls_now(const struct http_tls *tls, struct arena *arena)
{
    return (struct http_tls){.ca = read_again(tls->ca_file, tls->ca, arena),
                             .certificate =
                                 read_again(tls->certificate_file, tls->certificate, arena),
                             .key = read_again(tls->key_file, tls->key, arena)};
}

static bool set_pem(CURL *easy, CURLoption option, const char *pem)
{
    struct curl_blob blob = {(void *)pem, pem ? strlen(pem) : 0, CURL_BLOB_COPY};

    return !pem || !curl_easy_setopt(easy, option, &blob);
}

static bool set_tls(CURL *easy, const struct http_tls *tls)
{
    /* Without this the system's roots would be trusted beside the given one. */
    if (tls->ca && (curl_easy_setopt(easy, CURLOPT_CAINFO, NULL) ||
                    curl_easy_setopt(easy, CURLOPT_CAPATH, NULL)))
        return false;
    return set_pem(easy, CURLOPT_CAINFO_BLOB, tls->ca) &&
           set_pem(easy, CURLOPT_SSLCERT_BLOB, tls->certificate) &&
           set_pem(easy, CURLOPT_SSLKEY_BLOB, tls->key);
}

static bool set_connection(CURL *easy, const struct proxy *proxy)
{
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, (long)KEEPALIVE_S);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, (long)KEEPALIVE_S);
    /* A cancelled request must not wait for a name lookup that hangs. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
    return !curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https") &&
           !curl_easy_setopt(easy, CURLOPT_USERAGENT, "runprobe/" RUNPROBE_VERSION) &&
           !curl_easy_setopt(easy, CURLOPT_PROXY, proxy->url) &&
           !curl_easy_setopt(easy, CURLOPT_NOPROXY, "");
}

static bool set_options(struct exchange *exchange)
{
    const struct http_request *request = exchange->request;
    CURL *easy = exchange->client->easy;
    AUTO_ARENA arena = {0};
    const struct http_tls tls = http_tls_now(&request->tls, &arena);
    const struct proxy proxy =
        proxy_choose(exchange->host, strncasecmp(request->url, "https:", strlen("https:")) == 0);

    curl_easy_setopt(easy, CURLOPT_CURLU, exchange->url);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, exchange->headers);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)request->timeout_ms);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, exchange->detail);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, exchange);
    if (request->body) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_size);
    }
    return set_connection(easy, &proxy) && set_tls(easy, &tls);
}

static CURLcode perform(struct http_client *client)
{
    struct curl_waitfd cancel = {.fd = client->cancel_fd, .events = CURL_WAIT_POLLIN};
    int running, left;

    if (!client->multi)
        client->multi = curl_multi_init();
    if (curl_multi_add_handle(client->multi, client->easy))
        return CURLE_OUT_OF_MEMORY;
    while (!client->cancelled) {
        if (curl_multi_perform(client->multi, &running))
            return CURLE_OUT_OF_MEMORY;
        const CURLMsg *message = curl_multi_info_read(client->multi, &left);
        if (message)
            return message->data.result;
        if (curl_multi_poll(client->multi, &cancel, 1, INT_MAX, NULL))
            return CURLE_OUT_OF_MEMORY;
    }
    return CURLE_ABORTED_BY_CALLBACK;
}

static int errno_of(CURLcode code, const char *detail)
{
    switch (code) {
    case CURLE_ABORTED_BY_CALLBACK:
        return -ECANCELED;
    case CURLE_OPERATION_TIMEDOUT:
        return -ETIMEDOUT;
    case CURLE_OUT_OF_MEMORY:
        return -ENOMEM;
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
        return -EINVAL;
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CERTPROBLEM:
    case CURLE_SSL_CIPHER:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_SSL_CLIENTCERT:
    case CURLE_BAD_FUNCTION_ARGUMENT: /* a key that cannot be read */
        return -EPROTO;
    default:
        /* TLS 1.3 refuses a client's certificate after the handshake, as a failed read. */
        return strstr(detail, " alert ") ? -EPROTO : -ECONNREFUSED;
    }
}

static int explain(const struct exchange *exchange, CURLcode code, struct error *error)
{
    const char *host = exchange->host, *detail = exchange->detail;

    if (exchange->body_failure == -EMSGSIZE && !exchange->request->on_data)
        return error_set(error, -EMSGSIZE, "the reply from %s is over %zu bytes", host,
                         body_limit(exchange->request));
    if (exchange->body_failure)
        return error_set(error, exchange->body_failure, "cannot use the reply from %s: %s", host,
                         strerror(-exchange->body_failure));
    if (code == CURLE_ABORTED_BY_CALLBACK)
        detail = "cancelled";
    /* libcurl quotes a malformed proxy URL, with its password. */
    if (!detail[0] || strchr(detail, '@'))
        detail = curl_easy_strerror(code);
    return error_set(error, errno_of(code, detail), "the request to %s failed: %s", host, detail);
}

static int run_exchange(struct exchange *exchange, struct error *error)
{
    CURL *easy = exchange->client->easy;
    curl_off_t retry_after = 0;
    int result = parse_url(exchange, error);

    if (result == 0)
        result = list_headers(exchange, error);
    if (result < 0)
        return result;
    if (!set_options(exchange) || keep_body(exchange, "", 0) < 0)
        return error_no_memory(error);
    CURLcode code = perform(exchange->client);
    if (code != CURLE_OK)
        return explain(exchange, code, error);
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &exchange->response.status);
    curl_easy_getinfo(easy, CURLINFO_RETRY_AFTER, &retry_after);
    exchange->response.retry_after_s = retry_after > 0 ? retry_after : 0;
    return 0;
}

int http_send(struct http_client *client, const struct http_request *request,
              struct http_response *ret_response, struct error *error)
{
    struct exchange exchange = {.client = client, .request = request};
    int result = run_exchange(&exchange, error);

    curl_multi_remove_handle(client->multi, client->easy);
    curl_easy_reset(client->easy);
    /* With its connections: over HTTP/2, libcurl would go on using one that has fallen silent. */
    if (result < 0)
        curl_multi_cleanup(TAKE(client->multi));
    curl_slist_free_all(exchange.headers);
    curl_free(exchange.host);
    curl_url_cleanup(exchange.url);
    if (result < 0)
        http_response_done(&exchange.response);
    else
        *ret_response = exchange.response;
    return result;
}

void url_escape(char *out, const char *text)
{
    char *escaped = curl_easy_escape(NULL, text, 0);

    snprintf(out, 3 * strlen(text) + 1, "%s", escaped ?: "");
    curl_free(escaped);
}
