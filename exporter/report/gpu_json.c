#include "exporter/report/gpu_json.h"

#include <math.h>
#include <sys/param.h>

#include "exporter/base/clock.h"
#include "exporter/rules/subject.h"

#define HOUR_S 3600.0

/* What idle GPUs are put down to. Each takes what those before it leave. */
static const struct {
    const char *key, *words;
    enum phase phase;
} reasons[] = {
    {"start_s", "starting up", PHASE_IMPORT},
    {"data_s", "waiting for data", PHASE_DATA},
    {"checkpoint_s", "saving checkpoints", PHASE_CHECKPOINT},
    {"compile_s", "compiling", PHASE_COMPILE},
    {"unused_s", "with no process on them", PHASE_OTHER},
};

enum { REASONS = ARRAY_SIZE(reasons) };

static json_t *gpu_json(const struct replica *replica, const struct row *gpu)
{
    const uint64_t *ns = gpu->values;
    uint64_t known_ns = ns[GPU_BUSY] + ns[GPU_IDLE];
    char label[128];

    return json_pack("{ss ss ss sf so sI sf sf sf sf}", "uuid", gpu->name, "model", gpu->note,
                     "replica", replica_label(replica, label), "time_s", seconds_of(ns[GPU_TIME]),
                     "busy",
                     known_ns && known_ns >= ns[GPU_TIME] / 2
                         ? json_real(round(1000 * (double)ns[GPU_BUSY] / (double)known_ns) / 1000)
                         : json_null(),
                     "memory_peak_bytes", (json_int_t)ns[GPU_MEMORY_PEAK], "throttled_s",
                     seconds_of(ns[GPU_HOT] + ns[GPU_BRAKED]), "thermal_s", seconds_of(ns[GPU_HOT]),
                     "hardware_s", seconds_of(ns[GPU_BRAKED]), "power_capped_s",
                     seconds_of(ns[GPU_POWER_CAPPED]));
}

json_t *replica_gpus_json(const struct replica *replica)
{
    const struct breakdown *gpus = &replica->sum.breakdowns[BREAKDOWN_GPUS];
    json_t *list = gpus->count ? json_array() : json_null();

    for (size_t i = 0; i < gpus->count; i++)
        json_array_append_new(list, gpu_json(replica, &gpus->rows[i]));
    return list;
}

static double total_s(const struct sum *sum, int total)
{
    return seconds_of(sum->totals[total]);
}

/* The time of a phase, on each of its GPUs, as far as they were idle. Imports precede their use. */
static void add_reasons(const struct sum *sum, double idle_s[REASONS])
{
    double unused_s = total_s(sum, TOTAL_GPU_UNUSED), used_idle_s = total_s(sum, TOTAL_GPU_IDLE);
    double gpus = (sum_gpu_time_s(sum) + unused_s) / fmax(seconds_of(sum->observed_ns), 1e-9);

    for (size_t i = 0; i + 1 < REASONS; i++) {
        double *left_s = reasons[i].phase == PHASE_IMPORT ? &unused_s : &used_idle_s;
        double seconds = fmin(gpus * total_s(sum, TOTAL_PHASE + reasons[i].phase), *left_s);

        *left_s -= seconds;
        idle_s[i] += seconds;
    }
    idle_s[REASONS - 1] += unused_s;
}

static void word_idleness(double idle_s, double known_s, const double by_s[REASONS],
                          struct phrase *phrase)
{
    double unit_s = idle_s >= HOUR_S ? HOUR_S : idle_s >= 120 ? 60 : 1;
    size_t most = 0;

    for (size_t i = 1; i < REASONS; i++)
        most = by_s[i] > by_s[most] ? i : most;
    if (idle_s < 0.1 * known_s) {
        SAY(phrase->text, "GPUs busy %.0f%% of the run.", 100 * (1 - idle_s / known_s));
        return;
    }
    int decimals = idle_s / unit_s < 10;
    SAY(phrase->text, "GPUs idle %.0f%% of the run: %.*f GPU-%s", 100 * idle_s / known_s, decimals,
        idle_s / unit_s,
        unit_s >= HOUR_S ? "hours"
        : unit_s >= 60   ? "minutes"
                         : "seconds");
    if (by_s[most] >= 0.2 * idle_s)
        SAY_MORE(phrase->text, ", of which %.*f %s", decimals, by_s[most] / unit_s,
                 reasons[most].words);
    SAY_MORE(phrase->text, ".");
}

static json_t *gpu_time_json(const struct summary *summary)
{
    if (!gpu_use_is_known(&summary->sum))
        return json_null();
    double busy_s = 0, idle_s = 0, all_s = 0, by_s[REASONS] = {0};
    json_t *by = json_object();
    struct phrase phrase;

    /* A pod whose GPUs were never found has none that is known to be idle. */
    for (size_t i = 0; i < summary->replica_count; i++) {
        const struct sum *sum = &summary->replicas[i].sum;

        if (sum_gpu_time_s(sum) <= 0)
            continue;
        busy_s += total_s(sum, TOTAL_GPU_BUSY);
        idle_s += total_s(sum, TOTAL_GPU_IDLE) + total_s(sum, TOTAL_GPU_UNUSED);
        all_s += sum_gpu_time_s(sum) + total_s(sum, TOTAL_GPU_UNUSED);
        add_reasons(sum, by_s);
    }
    for (size_t i = 0; i < REASONS; i++)
        json_object_set_new(by, reasons[i].key, json_real(round(1000 * by_s[i]) / 1000));
    word_idleness(idle_s, busy_s + idle_s, by_s, &phrase);
    return json_pack("{sf sf sf sf so ss}", "held_s", all_s, "busy_s", busy_s, "idle_s", idle_s,
                     "idle_share", idle_s / (busy_s + idle_s), "idle_by", by, "summary",
                     phrase.text);
}

void set_gpus(json_t *report, const struct summary *summary)
{
    json_auto_t *gpus = json_array();
    json_t *replica;
    size_t i;

    json_array_foreach (json_at(report, "replicas"), i, replica)
        json_array_extend(gpus, json_at(replica, "gpus"));
    json_object_set(report, "gpus", json_array_size(gpus) ? gpus : json_null());
    json_object_set_new(report, "gpu_time", gpu_time_json(summary));
}
