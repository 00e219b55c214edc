/* What a finding says of each cause: what happened, the evidence, and one fix. */
#pragma once

#include "exporter/report/summary.h"

struct wording {
    char title[96], summary[640], advice[640];
    json_t *evidence; /* strings */
};

/* `replica` is where the cause cost most. */
void word_cause(enum cause cause, const struct summary *summary, const struct replica *replica,
                struct wording *wording);
void word_hang(const struct span_event *event, double seconds, struct wording *wording);
void word_oom_kill(const struct summary *summary, const struct replica *replica,
                   struct wording *wording);
const char *cause_title(enum cause cause);
