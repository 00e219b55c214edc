/* What the terminal's list of runs and the page's say alike of a row. */
#pragma once

#include <jansson.h>

/* "running", "silent", or "" for a run that has ended. */
const char *run_state_word(const json_t *run);

struct verdict_words {
    char text[256];
};

/* In a few words, such as "48% lost: CPU limit". */
struct verdict_words run_verdict_words(const json_t *run);
