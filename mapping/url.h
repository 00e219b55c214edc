/* Puts untrusted text into a URL. */
#pragma once

/* For a path segment or a query value. `out` takes 3 * strlen(text) + 1 bytes. */
void url_escape(char *out, const char *text);
