#include "exporter/render/text_gpus.h"

#include "exporter/base/clock.h"
#include "exporter/base/format.h"
#include "exporter/report/facts.h"

enum { MAX_GPUS = 8, LANE_WIDTH = 30 };

/* Of all the replicas together. */
static void write_lane(const struct terminal *terminal, const json_t *report)
{
    size_t columns = (size_t)json_number_at(report, "timeline/slots") / LANE_WIDTH, i;
    json_t *replica;

    fprintf(terminal->out, "  %-14s |", "busy");
    for (size_t at = 0; at < LANE_WIDTH; at++) {
        double sum = 0, count = 0;

        json_array_foreach (json_at(report, "replicas"), i, replica) {
            for (size_t column = at * columns; column < (at + 1) * columns; column++) {
                const json_t *share = json_array_get(json_at(replica, "timeline/gpu"), column);

                sum += json_number_value(share);
                count += json_is_number(share);
            }
        }
        if (count > 0)
            terminal_level(terminal, sum / count);
        else
            fputc(' ', terminal->out);
    }
    fprintf(terminal->out, "| %3.0f%%\n",
            100 * (1 - json_number_at(report, "gpu_time/idle_share")));
}

static void write_gpu(const struct terminal *terminal, const json_t *gpu, bool names_replica)
{
    char busy[32] = "use not measured", throttled[64] = "";

    if (json_is_number(json_at(gpu, "busy")))
        snprintf(busy, sizeof(busy), "busy %.0f%%", 100 * json_number_at(gpu, "busy"));
    if (json_number_at(gpu, "throttled_s") > 0)
        snprintf(throttled, sizeof(throttled), ", throttled %s",
                 format_duration(ns_of(json_number_at(gpu, "throttled_s"))).text);
    terminal_wrap(terminal, STYLE_PLAIN, "  ", "%.12s %s%s%s: %s, peak %s%s",
                  json_text_at(gpu, "uuid"), json_text_at(gpu, "model"),
                  names_replica ? " of " : "", names_replica ? json_text_at(gpu, "replica") : "",
                  busy, format_bytes((uint64_t)json_number_at(gpu, "memory_peak_bytes")).text,
                  throttled);
}

/* Of many, the least busy. */
void text_write_gpus(const struct terminal *terminal, const json_t *report)
{
    const json_t *gpus = json_at(report, "gpus");
    size_t count = json_array_size(gpus);

    if (!count)
        return;
    terminal_heading(terminal, "GPUs");
    if (json_is_object(json_at(report, "gpu_time")))
        write_lane(terminal, report);
    for (size_t i = 0; i < count; i++)
        if (json_rank_by(gpus, i, "busy", -1, MAX_GPUS) < MAX_GPUS)
            write_gpu(terminal, json_array_get(gpus, i),
                      json_number_at(report, "run/replicas") > 1);
    if (count > MAX_GPUS)
        terminal_wrap(terminal, STYLE_DIM, "  ", "and %zu busier; --format html shows more",
                      count - MAX_GPUS);
}
