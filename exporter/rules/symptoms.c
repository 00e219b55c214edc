#include "exporter/rules/symptoms.h"

#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/rules/cost_ranges.h"

#define SYMPTOM_SHARE 0.1
#define SYMPTOM_LEAST_S 0.1

enum { MAX_NAMED_INDEX = 63 };

static void add_symptom(struct arena *arena, struct span *span, const char *symptom)
{
    char key[64];

    snprintf(key, sizeof(key), "runprobe.symptom.%s", symptom);
    attrs_set_bool(arena, &span->attrs, key, true);
    attrs_set_string(arena, &span->attrs, "runprobe.symptom", symptom);
}

static bool has_event(const struct span *span, const char *name)
{
    for (size_t i = 0; i < span->event_count; i++)
        if (strcmp(span->events[i].name, name) == 0)
            return true;
    return false;
}

/* The gravest comes last, and so stands in runprobe.symptom. */
static void add_symptoms(const struct sum *sum, struct arena *arena, struct span *span)
{
    double least = SYMPTOM_SHARE * seconds_of(span->end_ns - span->start_ns), worst = 0;
    const char *gravest = NULL;

    for (int cause = 0; cause < CAUSE_COUNT; cause++) {
        double cost = seconds_of(sum_cost(sum, cause)[ESTIMATE_LIKELY]);
        if (cost < least || cost < SYMPTOM_LEAST_S ||
            !cost_stands_out(cause, cost, seconds_of(sum->observed_ns)))
            continue;
        add_symptom(arena, span, cause_names[cause]);
        gravest = cost > worst ? cause_names[cause] : gravest;
        worst = cost > worst ? cost : worst;
    }
    attrs_set_string(arena, &span->attrs, "runprobe.symptom", gravest);
    if (has_event(span, "runprobe.offcpu.stuck"))
        add_symptom(arena, span, "hung");
    if (sum->totals[TOTAL_PROCESS_OOM_KILLS])
        add_symptom(arena, span, "oom_killed");
}

/* Backends index span names, so a workload's own words never get into one. */
static void name_replica(const struct attrs *attrs, char name[32])
{
    static const char *const roles[] = {"master",   "worker", "chief",     "ps",  "evaluator",
                                        "launcher", "head",   "scheduler", "node"};
    const char *role = attrs_string(attrs, "ml.replica.role"), *known = role[0] ? "replica" : "run";
    int64_t index = attrs_int(attrs, "ml.replica.index", -1);

    for (size_t i = 0; i < ARRAY_SIZE(roles); i++)
        known = strcasecmp(role, roles[i]) == 0 ? roles[i] : known;
    if (index < 0)
        snprintf(name, 32, "%s", known);
    else if (index <= MAX_NAMED_INDEX)
        snprintf(name, 32, "%s-%d", known, (int)index);
    else
        snprintf(name, 32, "%s-%d+", known, MAX_NAMED_INDEX + 1);
}

void symptoms_label(const struct sum *sum, struct arena *arena, struct span *span)
{
    char replica[32], name[96];

    add_symptoms(sum, arena, span);
    const char *symptom = attrs_string(&span->attrs, "runprobe.symptom");
    name_replica(&span->attrs, replica);
    /* No "ok": a viewer titles the whole trace with its first span's name. */
    snprintf(name, sizeof(name), "%s%s%s", replica, symptom[0] ? ": " : "", symptom);
    span->name = arena_text(arena, name);
    span->error = symptom[0] ? symptom : NULL;
}
