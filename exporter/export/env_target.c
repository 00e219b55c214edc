#include "exporter/export/env_target.h"

#include <ctype.h>
#include <curl/curl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>

#include "exporter/base/address.h"
#include "exporter/base/file.h"
#include "exporter/base/text.h"
#include "exporter/export/env_value.h"

enum { MAX_URL_BYTES = 2048, DEFAULT_TIMEOUT_MS = 10000 };

DEFINE_AUTO(CURLU *, curl_url_cleanup)
DEFINE_AUTO(char *, curl_free)
DEFINE_AUTO(BIO *, BIO_free)
DEFINE_AUTO(X509 *, X509_free)
DEFINE_AUTO(EVP_PKEY *, EVP_PKEY_free)

struct variable {
    char name[64];
    const char *text; /* NULL when unset */
    bool per_signal;
};

/* The signal's own variable when it is set, else the general one. */
static struct variable find(enum otlp_signal signal, const char *setting)
{
    struct variable variable;

    snprintf(variable.name, sizeof(variable.name), "OTEL_EXPORTER_OTLP_%s_%s",
             signal == OTLP_TRACES ? "TRACES" : "METRICS", setting);
    variable.per_signal = env_text(variable.name);
    if (!variable.per_signal)
        snprintf(variable.name, sizeof(variable.name), "OTEL_EXPORTER_OTLP_%s", setting);
    variable.text = env_text(variable.name);
    return variable;
}

/* A bad value of the signal's own counts as unset, so the general one is its default. */
static int find_choice(enum otlp_signal signal, const char *setting, const char *const *choices)
{
    struct variable variable = find(signal, setting);
    int choice = env_choice(variable.name, choices, -1);

    if (choice >= 0 || !variable.per_signal)
        return choice < 0 ? 0 : choice;
    snprintf(variable.name, sizeof(variable.name), "OTEL_EXPORTER_OTLP_%s", setting);
    return env_choice(variable.name, choices, 0);
}

static uint64_t find_timeout_ms(enum otlp_signal signal)
{
    struct variable own = find(signal, "TIMEOUT");
    uint64_t timeout_ms = env_number("OTEL_EXPORTER_OTLP_TIMEOUT", 0, DEFAULT_TIMEOUT_MS);
    uint64_t cap_ms = env_number(
        signal == OTLP_TRACES ? "OTEL_BSP_EXPORT_TIMEOUT" : "OTEL_METRIC_EXPORT_TIMEOUT", 0, 0);

    if (own.per_signal)
        timeout_ms = env_number(own.name, 0, timeout_ms);
    return cap_ms && (!timeout_ms || cap_ms < timeout_ms) ? cap_ms : timeout_ms;
}

static const char *url_part(struct arena *arena, CURLU *url, CURLUPart part)
{
    AUTO(curl_free) char *text = NULL;
    unsigned flags = part == CURLUPART_PORT ? CURLU_DEFAULT_PORT : 0;

    return curl_url_get(url, part, &text, flags) ? "" : arena_text(arena, text);
}

static CURLUcode add_signal_path(struct arena *arena, CURLU *url, enum otlp_signal signal)
{
    const char *base = url_part(arena, url, CURLUPART_PATH);
    char path[3 * MAX_URL_BYTES + 16];

    snprintf(path, sizeof(path), "%s%sv1/%s", base, text_ends_with(base, "/") ? "" : "/",
             signal == OTLP_TRACES ? "traces" : "metrics");
    return curl_url_set(url, CURLUPART_PATH, path, 0);
}

/* Returns what is wrong with the endpoint, or NULL. */
static const char *parse_endpoint(struct arena *arena, enum otlp_signal signal, const char *text,
                                  CURLU *url, enum otlp_protocol protocol)
{
    char full[MAX_URL_BYTES + 16], bracketed[sizeof(full)];
    const char *scheme = "";

    if (strlen(text) > MAX_URL_BYTES)
        return "it is too long";
    if (protocol == OTLP_GRPC && text_starts_with(text, "dns:///"))
        text += strlen("dns:///");
    if (protocol == OTLP_GRPC && !strstr(text, "://"))
        scheme =
            find_choice(signal, "INSECURE", ENV_CHOICES("false", "true")) ? "http://" : "https://";
    snprintf(full, sizeof(full), "%s%s", scheme, text);
    if (strncasecmp(full, "http://", 7) != 0 && strncasecmp(full, "https://", 8) != 0)
        return "it must start with http:// or https://";
    if (strstr(full, "://")[3] == '/')
        return "it has no host";
    address_add_brackets(bracketed, sizeof(bracketed), full);
    CURLUcode code = curl_url_set(url, CURLUPART_URL, bracketed, 0);
    if (code == CURLUE_BAD_PORT_NUMBER)
        return "its port is not a number up to 65535, or an IPv6 address has no port after it";
    if (code != CURLUE_OK)
        return curl_url_strerror(code);
    if (protocol == OTLP_GRPC && (strcmp(url_part(arena, url, CURLUPART_PATH), "/") != 0 ||
                                  url_part(arena, url, CURLUPART_USER)[0]))
        return "gRPC takes no path and no user";
    return NULL;
}

/* No message quotes the URL, which may hold a password. */
static int load_endpoint(struct arena *arena, enum otlp_signal signal, struct otlp_target *target,
                         struct error *error)
{
    struct variable endpoint = find(signal, "ENDPOINT");
    const char *text = env_trimmed(arena, endpoint.text, strlen(endpoint.text));
    AUTO(curl_url_cleanup) CURLU *url = curl_url();
    bool grpc = target->protocol == OTLP_GRPC;

    if (!text || !url)
        return error_no_memory(error);
    const char *fault = parse_endpoint(arena, signal, text, url, target->protocol);
    if (fault)
        return error_set(error, -EINVAL, "%s is malformed: %s; write it as http://collector:%d",
                         endpoint.name, fault, grpc ? 4317 : 4318);
    if (!grpc && !endpoint.per_signal && add_signal_path(arena, url, signal) != CURLUE_OK)
        return error_no_memory(error);
    target->url = url_part(arena, url, CURLUPART_URL);
    target->host = url_part(arena, url, CURLUPART_HOST);
    target->port = url_part(arena, url, CURLUPART_PORT);
    target->secure = strcmp(url_part(arena, url, CURLUPART_SCHEME), "https") == 0;
    return 0;
}

/* Lowers the name. gRPC allows the fewest characters, so its rules serve both transports. */
static bool check_header(const struct env_pair *pair)
{
    static const char *const ours[] = {"content-type", "content-length", "content-encoding",
                                       "transfer-encoding", "te"};

    for (char *at = pair->key; *at; at++) {
        *at = (char)tolower((unsigned char)*at);
        if (!isalnum((unsigned char)*at) && !strchr("-_.", *at))
            return false;
    }
    for (const char *at = pair->value; *at; at++)
        if (*at < ' ' || *at > '~')
            return false;
    for (size_t i = 0; i < ARRAY_SIZE(ours); i++)
        if (strcmp(pair->key, ours[i]) == 0)
            return false;
    return !text_starts_with(pair->key, "grpc-");
}

/* A bad entry is named by its number, since any part of it may be a token. */
static int load_headers(struct arena *arena, enum otlp_signal signal, struct otlp_target *target,
                        struct error *error)
{
    struct variable headers = find(signal, "HEADERS");
    struct env_pair *pairs = NULL;
    size_t count = 0, bad = env_parse_pairs(arena, headers.text ?: "", &pairs, &count);

    for (size_t i = 0; !bad && i < count; i++) {
        struct otlp_header *header = ARENA_APPEND(arena, target->headers, target->header_count);
        if (header)
            *header = (struct otlp_header){pairs[i].key, pairs[i].value};
        bad = check_header(&pairs[i]) ? 0 : i + 1;
    }
    if (bad && !arena->failed)
        return error_set(error, -EINVAL,
                         "entry %zu of %s is not a header that can be set; give up to %d as "
                         "name=value,name=value in printable ASCII, with %% as %%25",
                         bad, headers.name, ENV_MAX_PAIRS);
    return 0;
}

static int load_pem(struct arena *arena, const struct variable *variable, const char **ret_path,
                    const char **ret_pem, struct error *error)
{
    AUTO(free) char *text = NULL;
    size_t size = 0;

    if (!variable->text)
        return 0;
    const char *path = env_trimmed(arena, variable->text, strlen(variable->text));
    int result = path ? file_read(path, HTTP_MAX_PEM_BYTES, &text, &size) : -ENOMEM;
    if (result < 0) /* Someone may have given the key itself rather than its path. */
        return error_set(error, result, "cannot read %s (%.200s): %s; give the path of a PEM file",
                         variable->name, strstr(variable->text, "-----") ? "PEM text" : path ?: "",
                         strerror(-result));
    char *pem = arena_alloc(arena, size + 1);
    if (!pem)
        return error_no_memory(error);
    *ret_path = path;
    *ret_pem = memcpy(pem, text, size);
    return 0;
}

static X509 *parse_certificate(const char *pem)
{
    AUTO(BIO_free) BIO *input = pem ? BIO_new_mem_buf(pem, -1) : NULL;

    return input ? PEM_read_bio_X509(input, NULL, NULL, "") : NULL;
}

static EVP_PKEY *parse_key(const char *pem)
{
    AUTO(BIO_free) BIO *input = pem ? BIO_new_mem_buf(pem, -1) : NULL;

    /* The empty passphrase keeps OpenSSL from prompting for one. */
    return input ? PEM_read_bio_PrivateKey(input, NULL, NULL, "") : NULL;
}

struct tls_variables {
    struct variable ca, certificate, key;
};

/* Found here, a wrong file is one clear line rather than an endless failed handshake. */
static int check_tls(const struct tls_variables *from, const struct http_tls *tls,
                     struct error *error)
{
    AUTO(X509_free) X509 *ca = parse_certificate(tls->ca);
    AUTO(X509_free) X509 *certificate = parse_certificate(tls->certificate);
    AUTO(EVP_PKEY_free) EVP_PKEY *key = parse_key(tls->key);
    bool paired = certificate && key && X509_check_private_key(certificate, key) == 1;

    ERR_clear_error();
    if ((tls->ca && !ca) || (tls->certificate && !certificate))
        return error_set(error, -EINVAL, "%s names a file with no PEM certificate",
                         tls->ca && !ca ? from->ca.name : from->certificate.name);
    if (tls->key && !key)
        return error_set(error, -EINVAL, "%s names a file with no unencrypted PEM key",
                         from->key.name);
    if ((certificate || key) && !paired)
        return error_set(error, -EINVAL, "%s and %s must name a certificate and its own key",
                         from->certificate.name, from->key.name);
    return 0;
}

static int load_tls(struct arena *arena, enum otlp_signal signal, struct http_tls *tls,
                    struct error *error)
{
    struct tls_variables from = {find(signal, "CERTIFICATE"), find(signal, "CLIENT_CERTIFICATE"),
                                 find(signal, "CLIENT_KEY")};

    return load_pem(arena, &from.ca, &tls->ca_file, &tls->ca, error)
               ?: load_pem(arena, &from.certificate, &tls->certificate_file, &tls->certificate, error)
               ?: load_pem(arena, &from.key, &tls->key_file, &tls->key, error)
               ?: check_tls(&from, tls, error);
}

int env_load_target(struct arena *arena, enum otlp_signal signal, struct otlp_target *target,
                    struct error *error)
{
    if (!find(signal, "ENDPOINT").text)
        return 0;
    target->protocol =
        find_choice(signal, "PROTOCOL", ENV_CHOICES("http/protobuf", "http/json", "grpc"));
    target->gzip = find_choice(signal, "COMPRESSION", ENV_CHOICES("none", "gzip"));
    target->timeout_ms = find_timeout_ms(signal);
    /* Without this variable gRPC reads no_proxy again, by rules of its own. No thread runs yet. */
    if (target->protocol == OTLP_GRPC && setenv("no_grpc_proxy", "", false) < 0)
        return error_no_memory(error);
    return load_endpoint(arena, signal, target, error)
               ?: load_headers(arena, signal, target, error)
               ?: load_tls(arena, signal, &target->tls, error);
}
