#include "exporter/export/grpc_channel.h"

#include <grpc/compression.h>

#include "exporter/export/transport.h"
#include "exporter/net/http.h"
#include "exporter/net/proxy.h"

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
    const struct proxy proxy = proxy_choose(target->host, target->secure);
    char address[512];
    grpc_arg args[] = {
        STRING_ARG(GRPC_ARG_PRIMARY_USER_AGENT_STRING, OTLP_USER_AGENT),
        INTEGER_ARG(GRPC_ARG_ENABLE_HTTP_PROXY, proxy.url[0] != '\0'),
        STRING_ARG(GRPC_ARG_HTTP_PROXY, proxy.url),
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
    grpc_channel *channel = libgrpc.grpc_channel_create(
        address, credentials, &(grpc_channel_args){ARRAY_SIZE(args), args});
    libgrpc.grpc_channel_credentials_release(credentials);
    return channel;
}
