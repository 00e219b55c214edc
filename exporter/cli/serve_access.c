#include "exporter/cli/serve_access.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <string.h>

#include "exporter/base/file.h"
#include "exporter/base/http.h"

enum { MAX_TOKEN_BYTES = 4096, MAX_HOST_BYTES = 256 };

DEFINE_AUTO(char *, MHD_free)

/* Takes HOST, HOST:PORT, [IPV6] or [IPV6]:PORT. */
static bool names_loopback(const char *authority)
{
    size_t length = authority[0] == '[' ? strcspn(authority, "]") + 1 : strcspn(authority, ":");
    char host[MAX_HOST_BYTES];

    snprintf(host, sizeof(host), "%.*s", (int)length, authority);
    return length < sizeof(host) && http_host_is_loopback(host);
}

static int read_token(const char *path, unsigned char *digest, struct error *error)
{
    AUTO(free) char *token = NULL;
    size_t size = 0, usable = 0;
    int result = file_read(path, MAX_TOKEN_BYTES, &token, &size);

    if (result < 0)
        return error_set(error, result, "cannot read the token in %s: %s", path, strerror(-result));
    while (size && isspace((unsigned char)token[size - 1]))
        size--;
    while (usable < size && isgraph((unsigned char)token[usable]))
        usable++;
    if (size == 0 || usable < size)
        return error_set(error, -EINVAL, "%s must hold one token, in ASCII with no spaces", path);
    SHA256((const unsigned char *)token, size, digest);
    return 0;
}

int serve_access_init(struct serve_access *access, const char *token_file, const char *address,
                      struct error *error)
{
    access->needs_token = token_file != NULL;
    access->on_loopback = names_loopback(address);
    return token_file ? read_token(token_file, access->token_digest, error) : 0;
}

/* Compares digests, so that the time taken tells nothing of the token or its length. */
static bool is_the_token(const struct serve_access *access, const char *given)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];

    SHA256((const unsigned char *)given, strlen(given), digest);
    return CRYPTO_memcmp(digest, access->token_digest, sizeof(digest)) == 0;
}

static bool has_the_token(const struct serve_access *access, struct MHD_Connection *connection)
{
    const char *header = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Authorization");
    AUTO(MHD_free) char *password = NULL;

    if (header && strncasecmp(header, "Bearer ", strlen("Bearer ")) == 0)
        return is_the_token(access, header + strlen("Bearer "));
    AUTO(MHD_free) char *user = MHD_basic_auth_get_username_password(connection, &password);
    return password && is_the_token(access, password);
}

unsigned serve_access_refusal(const struct serve_access *access, struct MHD_Connection *connection)
{
    const char *host = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host");

    if (access->needs_token)
        return has_the_token(access, connection) ? 0 : MHD_HTTP_UNAUTHORIZED;
    /* Any web site can point its own name at 127.0.0.1, but the browser then sends that name. */
    return access->on_loopback && !(host && names_loopback(host)) ? MHD_HTTP_FORBIDDEN : 0;
}
