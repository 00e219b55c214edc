#include "exporter/export/grpc_channel.h"

#include <arpa/inet.h>
#include <grpc/compression.h>
#include <string.h>

#include "exporter/export/env_value.h"
#include "exporter/export/transport.h"
#include "exporter/net/http.h"

#define INTEGER_ARG(name, number)                                                                  \
    {                                                                                              \
        GRPC_ARG_INTEGER, (char *)(name),                                                          \
        {                                                                                          \
            .integer = (number)                                                                    \
        }                                                                                          \
    }
#define STRING_ARG(name, text)                                                                     \
    {                                                                                              \
        GRPC_ARG_STRING, (char *)(name),                                                           \
        {                                                                                          \
            .string = (char *)(text)                                                               \
        }                                                                                          \
    }

static bool is_in_network(const char *host, const char *network)
{
    const char *slash = strchr(network, '/');
    char base_text[INET_ADDRSTRLEN];
    struct in_addr address, base;

    if (!slash)
        return false;
    unsigned long bits = strtoul(slash + 1, NULL, 10);
    snprintf(base_text, sizeof(base_text), "%.*s", (int)(slash - network), network);
    return bits <= 32 && inet_pton(AF_INET, host, &address) == 1 &&
           inet_pton(AF_INET, base_text, &base) == 1 &&
           (uint64_t)ntohl(address.s_addr ^ base.s_addr) >> (32 - bits) == 0;
}

static bool is_in_domain(const char *host, const char *domain)
{
    domain += domain[0] == '.';
    size_t host_length = strlen(host), length = strlen(domain);
    if (length > host_length)
        return false;
    const char *tail = host + host_length - length;
    return strcasecmp(tail, domain) == 0 && (tail == host || tail[-1] == '.');
}

static bool is_exempt(const char *host)
{
    AUTO(free) char *list = strdup(env_text("no_proxy") ?: env_text("NO_PROXY") ?: "");
    char *rest = NULL;

    for (char *entry = list ? strtok_r(list, ", ", &rest) : NULL; entry;
         entry = strtok_r(NULL, ", ", &rest))
        if (strcmp(entry, "*") == 0 || is_in_domain(host, entry) || is_in_network(host, entry))
            return true;
    return false;
}

const char *otlp_grpc_proxy(const struct otlp_target *target)
{
    if (http_host_is_loopback(target->host) || is_exempt(target->host))
        return NULL;
    const char *by_scheme = target->secure ? env_text("https_proxy") ?: env_text("HTTPS_PROXY")
                                           : env_text("http_proxy");
    return by_scheme ?: env_text("all_proxy") ?: env_text("ALL_PROXY");
}

static grpc_channel_credentials *make_credentials(const struct otlp_target *target)
{
    AUTO_ARENA arena = {0};
    const struct http_tls tls = http_tls_now(&target->tls, &arena);
    grpc_ssl_pem_key_cert_pair identity = {tls.key, tls.certificate};

    if (!target->secure)
        return libgrpc.grpc_insecure_credentials_create();
    return libgrpc.grpc_ssl_credentials_create(tls.ca, tls.key ? &identity : NULL, NULL, NULL);
}

grpc_channel *otlp_grpc_channel_new(const struct otlp_target *target)
{
    const char *proxy = otlp_grpc_proxy(target);
    char address[512], proxy_url[2048];
    grpc_arg args[] = {
        STRING_ARG(GRPC_ARG_PRIMARY_USER_AGENT_STRING, OTLP_USER_AGENT),
        INTEGER_ARG(GRPC_ARG_ENABLE_HTTP_PROXY, proxy != NULL),
        STRING_ARG(GRPC_ARG_HTTP_PROXY, proxy_url),
        INTEGER_ARG(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, OTLP_MAX_REPLY_BYTES),
        INTEGER_ARG(GRPC_COMPRESSION_CHANNEL_DEFAULT_ALGORITHM,
                    target->gzip ? GRPC_COMPRESS_GZIP : GRPC_COMPRESS_NONE),
        /* Retries and back-off are ours: a new channel must not inherit a failed connection. */
        INTEGER_ARG(GRPC_ARG_ENABLE_RETRIES, 0),
        INTEGER_ARG(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1),
        INTEGER_ARG(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1),
        INTEGER_ARG(GRPC_ARG_ENABLE_CHANNELZ, 0),
    };
    grpc_channel_credentials *credentials = make_credentials(target);

    snprintf(address, sizeof(address), "dns:///%s:%s", target->host, target->port);
    snprintf(proxy_url, sizeof(proxy_url), "%s%s", proxy && !strstr(proxy, "://") ? "http://" : "",
             proxy ?: "");
    grpc_channel *channel = libgrpc.grpc_channel_create(
        address, credentials, &(grpc_channel_args){ARRAY_SIZE(args), args});
    libgrpc.grpc_channel_credentials_release(credentials);
    return channel;
}
