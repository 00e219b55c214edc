#include "exporter/web/access.h"

#include <openssl/crypto.h>
#include <string.h>
#include <sys/stat.h>

#include "exporter/base/address.h"
#include "exporter/base/caller.h"
#include "exporter/base/log.h"
#include "exporter/base/token.h"
#include "exporter/net/peer.h"

/* A visitor's token must fit in a request, also as a password. */
enum { MAX_TOKEN_BYTES = 4096, MAX_HOST_BYTES = 256 };

DEFINE_AUTO(char *, MHD_free)

/* Takes HOST, HOST:PORT, [IPV6] or [IPV6]:PORT. */
static bool names_loopback(const char *authority)
{
    size_t length = authority[0] == '[' ? strcspn(authority, "]") + 1 : strcspn(authority, ":");
    char host[MAX_HOST_BYTES];

    snprintf(host, sizeof(host), "%.*s", (int)length, authority);
    return length < sizeof(host) && host_is_loopback(host);
}

static int read_token(const char *path, unsigned char *digest, struct error *error)
{
    AUTO(free) char *token = NULL;
    int result = token_load(path, NULL, NULL, &token, error);

    if (result < 0)
        return result;
    if (strlen(token) > MAX_TOKEN_BYTES)
        return error_set(error, -EINVAL, "the token in %s is over %d bytes", path, MAX_TOKEN_BYTES);
    SHA256((const unsigned char *)token, strlen(token), digest);
    return 0;
}

int serve_access_init(struct serve_access *access, const struct settings *settings,
                      const char *address, struct error *error)
{
    struct caller caller;

    caller_find(&caller);
    *access = (struct serve_access){settings->serve_token_file, caller.uid,
                                    .anonymous = settings->serve_anonymous,
                                    .on_loopback = names_loopback(address)};
    if (access->token_file)
        return read_token(access->token_file, access->first_digest, error);
    if (!access->on_loopback && !access->anonymous)
        return error_set(error, -EINVAL,
                         "anyone who can reach %s could read every run; give --token-file, or "
                         "--allow-anonymous if that is meant",
                         address);
    return 0;
}

/*
 * The file is read each time, since tokens rotate; a pipe, only at the start. Digests are compared,
 * so that the time taken tells nothing of the token or its length.
 */
static bool is_the_token(const struct serve_access *access, const char *given)
{
    unsigned char digest[SHA256_DIGEST_LENGTH], wanted[SHA256_DIGEST_LENGTH];
    struct stat status;
    struct error error;

    memcpy(wanted, access->first_digest, sizeof(wanted));
    if (!(stat(access->token_file, &status) == 0 && S_ISFIFO(status.st_mode)) &&
        read_token(access->token_file, wanted, &error) < 0) {
        log_warn("%s", error.text);
        return false;
    }
    SHA256((const unsigned char *)given, strlen(given), digest);
    return CRYPTO_memcmp(digest, wanted, sizeof(digest)) == 0;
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

enum serve_refusal serve_access_refusal(const struct serve_access *access,
                                        struct MHD_Connection *connection)
{
    const char *host = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host");
    int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    uid_t visitor;

    if (access->token_file)
        return has_the_token(access, connection) ? REFUSAL_NONE : REFUSAL_TOKEN;
    /* Any web site can point its own name at 127.0.0.1, but the browser then sends that name. */
    if (access->on_loopback && !(host && names_loopback(host)))
        return REFUSAL_HOST;
    return access->anonymous ||
                   (peer_find_user(fd, &visitor) && (visitor == 0 || visitor == access->user))
               ? REFUSAL_NONE
               : REFUSAL_USER;
}
