/* A secret of one word, as editors and shells save it. Errors never quote it. */
#pragma once

#include "exporter/base/error.h"

enum { TOKEN_MAX_BYTES = 64 << 10 };

/*
 * A new string, from the file at `path` or, where that is NULL, from `text`, which `origin` names
 * in an error. NULL if there is neither. A byte order mark and space around the token are dropped.
 */
int token_load(const char *path, const char *text, const char *origin, char **ret_token,
               struct error *error);

/* The same, as a new `Authorization: SCHEME TOKEN`. */
int token_load_header(const char *path, const char *text, const char *origin, const char *scheme,
                      char **ret_header, struct error *error);
