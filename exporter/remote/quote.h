/* A server's own words, fit for a message. A reply can quote its request, secrets and all. */
#pragma once

#include "exporter/net/http.h"

struct remote_quote {
    char text[240];
};

/* `headers` are those that were sent, as "Name: value", up to a NULL. A web page gives "". */
struct remote_quote quote_reply(const struct http_response *response, const char *const *headers,
                                const char *authorization);
