#include "exporter/rules/symptoms.h"

#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/model/span_name.h"
#include "exporter/rules/cost_ranges.h"

#define SYMPTOM_SHARE 0.1
#define SYMPTOM_LEAST_S 0.1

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
    if (sum->totals[TOTAL_GPU_XIDS] || sum->totals[TOTAL_GPU_ECC_ERRORS])
        add_symptom(arena, span, "gpu_error");
    if (sum->totals[TOTAL_PROCESS_OOM_KILLS])
        add_symptom(arena, span, "oom_killed");
}

void symptoms_label(const struct sum *sum, struct arena *arena, struct span *span)
{
    char name[SPAN_NAME_SIZE];

    add_symptoms(sum, arena, span);
    const char *symptom = attrs_string(&span->attrs, "runprobe.symptom");
    span_name_make(&span->attrs, name);
    span->name = arena_text(arena, name);
    span->error = symptom[0] ? symptom : NULL;
}
