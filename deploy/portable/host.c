/* What a distribution's own glibc and libcurl would provide. */
#include "deploy/portable/host.h"

#include <curl/curl.h>
#include <stdint.h>
#include <sys/random.h>
#include <unistd.h>

#include "exporter/base/cleanup.h"

unsigned arc4random_uniform(unsigned bound)
{
    uint64_t bits = 0;

    return bound && getentropy(&bits, sizeof(bits)) == 0 ? bits % bound : 0;
}

/* libcurl knows one place, which is fixed when it is built. gRPC searches these by itself. */
static const char *host_authorities(void)
{
    static const char *const places[] = {
        "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu */
        "/etc/pki/tls/certs/ca-bundle.crt",                  /* RHEL, Amazon Linux */
        "/etc/ssl/ca-bundle.pem",                            /* SUSE */
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora */
    };

    for (size_t i = 0; i < ARRAY_SIZE(places); i++)
        if (access(places[i], F_OK) == 0)
            return places[i];
    return places[0];
}

static CURL *with_host_authorities(CURL *easy)
{
    const char *file = host_authorities();

    curl_easy_setopt(easy, CURLOPT_CAINFO, file);
    curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO, file);
    return easy;
}

/* The linker's --wrap puts these around the two calls that give a handle its defaults. */
typeof(curl_easy_init) __real_curl_easy_init, __wrap_curl_easy_init;
typeof(curl_easy_reset) __real_curl_easy_reset, __wrap_curl_easy_reset;

CURL *__wrap_curl_easy_init(void)
{
    return with_host_authorities(__real_curl_easy_init());
}

void __wrap_curl_easy_reset(CURL *easy)
{
    __real_curl_easy_reset(easy);
    with_host_authorities(easy);
}
