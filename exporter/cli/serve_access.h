/* Who may read the server's pages. */
#pragma once

#include <microhttpd.h>
#include <openssl/sha.h>
#include <stdbool.h>

#include "exporter/base/error.h"

struct serve_access {
    bool needs_token, on_loopback;
    unsigned char token_digest[SHA256_DIGEST_LENGTH];
};

/* `token_file` may be NULL. `address` is the HOST:PORT that is bound. */
int serve_access_init(struct serve_access *access, const char *token_file, const char *address,
                      struct error *error);
/* 0 if the request may go on, or the status that refuses it: 401 or 403. */
unsigned serve_access_refusal(const struct serve_access *access, struct MHD_Connection *connection);
