/* Who may read the server's pages. */
#pragma once

#include <microhttpd.h>
#include <openssl/sha.h>
#include <stdbool.h>

#include "exporter/config/settings.h"

struct serve_access {
    const char *token_file; /* may be NULL */
    uid_t user;             /* who started it, with sudo or without */
    bool anonymous, on_loopback;
    unsigned char first_digest[SHA256_DIGEST_LENGTH];
};

enum serve_refusal { REFUSAL_NONE, REFUSAL_TOKEN, REFUSAL_HOST, REFUSAL_USER };

/* `address` is the HOST:PORT that is bound. Fails if that would be open without being asked for. */
int serve_access_init(struct serve_access *access, const struct settings *settings,
                      const char *address, struct error *error);
enum serve_refusal serve_access_refusal(const struct serve_access *access,
                                        struct MHD_Connection *connection);
