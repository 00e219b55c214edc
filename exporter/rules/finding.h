/* What the kinds of finding share. Each kind has its test, its title and its advice in one place.
 */
#pragma once

#include "exporter/base/clock.h"
#include "exporter/base/format.h"
#include "exporter/base/json_text.h"
#include "exporter/rules/diagnosis.h"

#define SAY(field, ...) snprintf(field, sizeof(field), __VA_ARGS__)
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

struct findings {
    const struct diagnosis *diagnosis;
    struct finding items[CAUSE_COUNT + 2 + MAX_STRAGGLERS];
    size_t count;
    double hung_s[CAUSE_COUNT]; /* already told of as a hang */
};

static inline struct finding *add_finding(struct findings *findings, const char *kind,
                                          const char *lost_to, const struct replica *replica)
{
    struct finding *finding = &findings->items[findings->count++];

    *finding = (struct finding){kind, lost_to, replica, .evidence = json_array()};
    return finding;
}

void find_oom_kill(struct findings *findings);
/* Before the two after it, which leave out the time that it tells of. */
void find_hang(struct findings *findings);
void find_straggler(struct findings *findings);
void find_causes(struct findings *findings);

/* Gives the finding `seconds` of a loss, and the cause's words as they hold for its replica. */
void describe_cause(struct finding *finding, const struct diagnosis *diagnosis, enum cause cause,
                    const struct loss *loss, double seconds);
/* When: the time that holds all but the first and last hundredth of the loss. */
void date_finding(struct finding *finding, const struct diagnosis *diagnosis,
                  const struct loss *loss);
const char *cause_kind(enum cause cause);
const char *cause_title(enum cause cause);
void cite_memory_limit(const struct replica *replica, struct finding *out);
