#include "exporter/net/proxy.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <string.h>

#include "exporter/base/address.h"
#include "exporter/base/cleanup.h"
#include "exporter/base/units.h"

#define SPACES " \t\r\n"

struct ip {
    unsigned char bytes[sizeof(struct in6_addr)];
    unsigned bits; /* 32 or 128; 0 for a name */
};

static struct ip parse_ip(const char *text, size_t length)
{
    bool bracketed = length >= 2 && text[0] == '[' && text[length - 1] == ']';
    char bare[NI_MAXHOST];
    struct ip ip = {0};

    snprintf(bare, sizeof(bare), "%.*s", (int)length - 2 * bracketed, text + bracketed);
    if (inet_pton(AF_INET, bare, ip.bytes) == 1)
        ip.bits = 32;
    else if (inet_pton(AF_INET6, bare, ip.bytes) == 1)
        ip.bits = 128;
    return ip;
}

/* `network` is ADDRESS or ADDRESS/BITS. */
static bool is_in_network(const struct ip *ip, const char *network)
{
    const char *slash = strchrnul(network, '/');
    const struct ip base = parse_ip(network, slash - network);
    uint64_t bits = base.bits;

    if (base.bits != ip->bits || (*slash && units_parse_count(slash + 1, &bits) < 0) ||
        bits > base.bits)
        return false;
    for (unsigned bit = 0; bit < bits; bit++)
        if ((ip->bytes[bit / 8] ^ base.bytes[bit / 8]) & 0x80 >> bit % 8)
            return false;
    return true;
}

static size_t length_without_root(const char *name)
{
    size_t length = strlen(name);

    return length - (length && name[length - 1] == '.');
}

static bool is_in_domain(const char *host, const char *domain)
{
    domain += strspn(domain, "*.");
    size_t host_length = length_without_root(host), length = length_without_root(domain);
    if (length == 0 || length > host_length)
        return false;
    const char *tail = host + host_length - length;
    return strncasecmp(tail, domain, length) == 0 && (tail == host || tail[-1] == '.');
}

static const char *variable(const char *name)
{
    const char *text = getenv(name) ?: "";

    text += strspn(text, SPACES);
    return text[0] ? text : NULL;
}

static bool is_exempt(const char *host)
{
    AUTO(free) char *list = strdup(variable("no_proxy") ?: variable("NO_PROXY") ?: "");
    const struct ip ip = parse_ip(host, strlen(host));
    char *rest = NULL;

    for (char *entry = list ? strtok_r(list, "," SPACES, &rest) : NULL; entry;
         entry = strtok_r(NULL, "," SPACES, &rest))
        if (strcmp(entry, "*") == 0 ||
            (ip.bits ? is_in_network(&ip, entry) : is_in_domain(host, entry)))
            return true;
    return false;
}

struct proxy proxy_choose(const char *host, bool secure)
{
    /* As in curl, HTTP_PROXY is not read: a CGI program gets it from its visitor. */
    const char *given =
        secure ? variable("https_proxy") ?: variable("HTTPS_PROXY") : variable("http_proxy");
    struct proxy proxy = {""}, bare;

    given = given ?: variable("all_proxy") ?: variable("ALL_PROXY");
    if (!given || host_is_loopback(host) || is_exempt(host))
        return proxy;
    snprintf(bare.url, sizeof(bare.url), "%s%.*s", strstr(given, "://") ? "" : "http://",
             (int)strcspn(given, SPACES), given);
    address_add_brackets(proxy.url, sizeof(proxy.url), bare.url);
    return proxy;
}
