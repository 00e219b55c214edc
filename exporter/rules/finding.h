/* What the kinds of finding share. Each kind has its test, its title and its advice in one place.
 */
#pragma once

#include "exporter/base/clock.h"
#include "exporter/base/format.h"
#include "exporter/base/json_text.h"
#include "exporter/base/text.h"
#include "exporter/rules/diagnosis.h"

#define DURATION(ns) (format_duration(ns).text)

struct finding {
    const char *kind;
    const char *lost_to; /* for the verdict: "a slow disk" */
    const struct replica *replica;
    const char *cause; /* of a straggler */
    bool fatal;
    double seconds[ESTIMATES];
    uint64_t start_ns, end_ns;
    char title[96], summary[1024], advice[640];
    struct wall_row chain;
    json_t *evidence; /* strings */
};

enum { FINDINGS_OF_NO_CAUSE = 5 };

struct findings {
    const struct diagnosis *diagnosis;
    struct finding items[CAUSE_COUNT + FINDINGS_OF_NO_CAUSE + MAX_STRAGGLERS];
    size_t count;
    double hung_s[CAUSE_COUNT]; /* already told of as a hang */
    double stood_s;             /* the same, of the time for which ranks waited */
};

static inline struct finding *add_finding(struct findings *findings, const char *kind,
                                          const char *lost_to, const struct replica *replica)
{
    struct finding *finding = &findings->items[findings->count++];

    *finding = (struct finding){kind, lost_to, replica, .evidence = json_array()};
    return finding;
}

void find_oom_kill(struct findings *findings);
void find_gpu_error(struct findings *findings);
void find_gpu_throttling(struct findings *findings);
/* In this order, since each leaves out the time that those before it tell of. */
void find_hang(struct findings *findings);
void find_standstill(struct findings *findings);
void find_straggler(struct findings *findings);
void find_causes(struct findings *findings);

/* With a range as wide, in proportion, as that of the cause in the finding's replica. */
void set_seconds_of_cause(struct finding *finding, const struct diagnosis *diagnosis,
                          enum cause cause, double seconds);
/* Adds what `lost_s` of the finding's replica come to in each of its steps, if they are even. */
void tell_part_of_step(struct finding *finding, enum cause cause, double lost_s);
/* When: the time that holds all but the first and last hundredth of the loss. */
void date_finding(struct finding *finding, const struct diagnosis *diagnosis,
                  const struct loss *loss);
const char *cause_kind(enum cause cause);
const char *cause_title(enum cause cause);
void cite_memory_limit(const struct replica *replica, struct finding *out);
