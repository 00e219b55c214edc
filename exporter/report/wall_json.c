#include "exporter/report/wall_json.h"

#include <math.h>
#include <sys/param.h>

#include "exporter/base/clock.h"
#include "exporter/report/steps_json.h"
#include "exporter/rules/cost_ranges.h"
#include "exporter/rules/findings.h"

static uint64_t add_up(const uint64_t *ns, int count)
{
    uint64_t all_ns = 0;

    for (int i = 0; i < count; i++)
        all_ns += ns[i];
    return all_ns;
}

static json_t *times_json(const char *const *names, const uint64_t *ns, int count)
{
    json_t *times = json_object();
    char key[32];

    for (int i = 0; i < count; i++) {
        snprintf(key, sizeof(key), "%s_s", names[i]);
        json_object_set_new(times, key, json_real(seconds_of(ns[i])));
    }
    return times;
}

/* Windows in which no Python ran have no phases, so `other` is whatever the rest leave. */
static json_t *phases_json(const struct sum *sum, uint64_t observed_ns)
{
    uint64_t ns[PHASES];

    memcpy(ns, &sum->totals[TOTAL_PHASE], sizeof(ns));
    if (!add_up(ns, PHASES))
        return json_null();
    ns[PHASE_OTHER] = 0;
    ns[PHASE_OTHER] = observed_ns - MIN(add_up(ns, PHASES), observed_ns);
    return times_json(phase_names, ns, PHASES);
}

static json_t *rows_json(const struct wall_rows *rows, bool has_phases)
{
    json_t *list = json_array();

    for (size_t i = 0; i < rows->count; i++) {
        const struct wall_key *key = &rows->items[i].key;
        json_t *row = json_pack("{ss ss? ss? sf}", "class", wall_class_names[key->class], "phase",
                                has_phases ? phase_names[key->phase] : NULL, "cause",
                                key->cause == CAUSE_NONE ? NULL : cause_names[key->cause],
                                "seconds", seconds_of(rows->items[i].amounts[AMOUNT_TIME]));

        json_object_update_new(row, chain_to_json(key, "end"));
        json_array_append_new(list, row);
    }
    return list;
}

static json_t *ranks_json(const struct rank_times *ranks)
{
    json_t *list = json_array();

    for (const struct rank_time *each = ranks->items; each < ranks->items + ranks->count; each++)
        json_array_append_new(list,
                              json_pack("{si sf so}", "rank", each->rank, "observed_s",
                                        seconds_of(add_up(each->by, WALL_CLASSES)), "by",
                                        times_json(wall_class_names, each->by, WALL_CLASSES)));
    return list;
}

static json_t *wall_json(const struct sum *sum, bool with_rows)
{
    if (!sum_has_wall(sum))
        return json_null();
    uint64_t observed_ns = add_up(&sum->totals[TOTAL_WALL], WALL_CLASSES);
    json_t *phases = phases_json(sum, observed_ns);
    json_t *rows = with_rows ? rows_json(&sum->wall_rows, json_is_object(phases)) : json_array();

    return json_pack("{sf sf so so so so*}", "observed_s", seconds_of(observed_ns), "error_s",
                     round(1000 * sampling_error_s(sum, seconds_of(observed_ns) / 2)) / 1000, "by",
                     times_json(wall_class_names, &sum->totals[TOTAL_WALL], WALL_CLASSES), "phases",
                     phases, "rows", rows, "ranks",
                     sum->ranks.count ? ranks_json(&sum->ranks) : NULL);
}

json_t *replica_wall_json(const struct replica *replica, bool with_rows)
{
    return wall_json(&replica->sum, with_rows);
}

/* Mostly the time that it did not wait for others, and then the time that it cost them. */
static double lateness(const struct diagnosis *diagnosis, size_t index)
{
    const struct replica *replica = &diagnosis->summary->replicas[index];
    const uint64_t *by = &replica->sum.totals[TOTAL_WALL];
    double own_s =
        seconds_of(add_up(by, WALL_CLASSES) - by[WALL_REPLICA] - by[WALL_GPU] - by[WALL_IDLE]);

    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        own_s += diagnosis->blames[index].all_s[cause];
    return (own_s + diagnosis_straggler_s(diagnosis, index)) * (replica_trains(replica) ? 1 : 1e-6);
}

void set_wall_and_steps(json_t *report, const struct diagnosis *diagnosis, const int *stage_of)
{
    const struct summary *summary = diagnosis->summary;
    AUTO(free) const struct replica **chosen = calloc(summary->replica_count, sizeof(void *));
    size_t count = 0;
    AUTO_SUM sum = {0};

    for (int stage = 1; chosen; stage++) {
        size_t latest = SIZE_MAX;

        for (size_t i = 0; i < summary->replica_count; i++)
            if (stage_of[i] == stage &&
                (latest == SIZE_MAX || lateness(diagnosis, i) > lateness(diagnosis, latest)))
                latest = i;
        if (latest == SIZE_MAX)
            break;
        chosen[count++] = &summary->replicas[latest];
        sum_add(&sum, &summary->replicas[latest].sum);
    }
    wall_rows_sort(&sum.wall_rows);
    json_object_set_new(report, "wall", wall_json(&sum, true));
    json_object_set_new(report, "steps", steps_json(&diagnosis->timeline, &sum, chosen, count));
}
