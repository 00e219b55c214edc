#include "exporter/report/stages.h"

#include <math.h>

#include "exporter/base/json_text.h"
#include "exporter/report/facts.h"

enum { MAX_STAGES = 512 };

static json_t *stage_of(json_t *stages, const json_t *replica)
{
    const char *name = json_text_at(replica, json_text_at(replica, "role")[0] ? "role" : "name");
    json_t *stage;
    size_t i;

    json_array_foreach (stages, i, stage)
        if (strcmp(json_text_at(stage, "name"), name) == 0 &&
            json_equal(json_at(stage, "number"), json_at(replica, "stage")))
            return stage;
    if (json_array_size(stages) == MAX_STAGES)
        return NULL;
    stage = json_pack("{sO ss sO sO sf si sf sn}", "number", json_at(replica, "stage"), "name",
                      name, "start", json_at(replica, "start"), "end", json_at(replica, "end"),
                      "duration_s", 0.0, "replicas", 0, "lost_s", 0.0, "end_reason");
    for (i = 0; i < json_array_size(stages); i++)
        if (time_at(json_array_get(stages, i), "start") > time_at(replica, "start"))
            break;
    return json_array_insert_new(stages, i, stage) == 0 ? stage : NULL;
}

static void join(json_t *stage, const json_t *replica)
{
    const char *reason = json_text_at(stage, "end_reason");

    if (time_at(replica, "start") < time_at(stage, "start"))
        json_object_set(stage, "start", json_at(replica, "start"));
    if (time_at(replica, "end") > time_at(stage, "end"))
        json_object_set(stage, "end", json_at(replica, "end"));
    if (!reason[0] || strcmp(reason, "Completed") == 0)
        json_object_set(stage, "end_reason", json_at(replica, "end_reason"));
    json_real_set(json_at(stage, "duration_s"),
                  round(1000 * (time_at(stage, "end") - time_at(stage, "start"))) / 1000);
    json_real_set(json_at(stage, "lost_s"),
                  fmax(json_number_at(stage, "lost_s"), json_number_at(replica, "lost_s")));
    json_integer_set(json_at(stage, "replicas"),
                     json_integer_value(json_at(stage, "replicas")) + 1);
}

json_t *stages_json(const struct summary *summary, const json_t *replicas)
{
    bool has_steps = false;
    json_t *replica, *stage;
    size_t i;

    json_array_foreach (replicas, i, replica)
        has_steps |= !replica_is_in_step(&summary->replicas[i]);
    json_t *stages = has_steps ? json_array() : json_null();
    json_array_foreach (replicas, i, replica)
        if (has_steps && (stage = stage_of(stages, replica)))
            join(stage, replica);
    return stages;
}
