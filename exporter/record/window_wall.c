#include "exporter/record/window_wall.h"

#include <sys/param.h>

#include "exporter/rules/cost_ranges.h"

/* A window and its ticks are read a moment apart, so they differ by less than this part. */
enum { SLACK_FRACTION = 50 };

static void put(struct sum *sum, int total, double ns)
{
    sum->totals[total] = (uint64_t)ns;
    sum->measured[total] = sum->totals[total] > 0;
}

static void put_int(struct sum *sum, const char *key, uint64_t value)
{
    attrs_set_int(&sum->arena, &sum->facts, key, (int64_t)value);
}

/* `rest` takes up what the others leave. */
static void make_whole(struct sum *sum, int first, int count, int rest)
{
    uint64_t others_ns = 0;

    for (int i = first; i < first + count; i++)
        others_ns += i == rest ? 0 : sum->totals[i];
    sum->totals[rest] = sum->observed_ns - MIN(others_ns, sum->observed_ns);
    sum->measured[rest] = sum->totals[rest] > 0;
}

/* The lookups' own totals say how much of the time in answered ones went to the search path. */
static void split_lookups(struct sum *sum)
{
    const uint64_t *totals = sum->totals;
    double answered_ns = (double)totals[TOTAL_DNS_WAIT] - (double)totals[TOTAL_DNS_TIMEOUT_WAIT];
    double share =
        answered_ns > 0 ? MIN((double)totals[TOTAL_DNS_SEARCH_WAIT] / answered_ns, 1) : 0;
    double ns = (double)totals[TOTAL_COST_OF(CAUSE_DNS_SLOW)];

    put(sum, TOTAL_COST_OF(CAUSE_DNS_SEARCH), ns * share);
    put(sum, TOTAL_COST_OF(CAUSE_DNS_SLOW), ns * (1 - share));
}

static void put_python(const struct window *window, struct sum *sum)
{
    const struct wall *wall = &window->measures.wall;
    char version[16];

    python_loops_merge(&sum->loops, &wall->loops);
    for (size_t i = 0; i < sum->loops.count; i++)
        sum->loops.items[i].first_end_ns += window->wall_offset_ns;
    /* These two look alike from outside. */
    snprintf(version, sizeof(version), wall->python_minor == 9 ? "3.8 or 3.%d" : "3.%d",
             wall->python_minor);
    attrs_set_string(&sum->arena, &sum->facts, "runprobe.python.version",
                     wall->python_minor ? version : NULL);
    if (wall->most_threads)
        put_int(sum, "runprobe.most_threads", wall->most_threads);
}

static void put_ranks(const struct window *window, struct sum *sum)
{
    const struct wall *wall = &window->measures.wall;
    const char *stands = wall_rows_whole_text(&sum->arena, &wall->stands, MAX_JSON_SIZE);

    rank_times_merge(&sum->ranks, &wall->ranks);
    if (stands[0]) {
        attrs_set_string(&sum->arena, &sum->facts, "runprobe.wall.stands", stands);
        put_int(sum, "runprobe.wall.stands_unix_nano",
                wall->stands_end_ns + window->wall_offset_ns);
    }
    if (wall->first_end.time_ns) {
        put_int(sum, "runprobe.first_end.rank", wall->first_end.rank);
        put_int(sum, "runprobe.first_end.unix_nano",
                wall->first_end.time_ns + window->wall_offset_ns);
        put_int(sum, "runprobe.first_end.exit_code", wall->first_end.exit_code);
        put_int(sum, "runprobe.first_end.signal", wall->first_end.signal);
    }
}

void window_put_wall(const struct window *window, struct sum *sum)
{
    const struct wall *wall = &window->measures.wall;
    uint64_t counted_ns = 0;
    int largest = 0;

    for (int i = 0; i < WALL_CLASSES; i++) {
        counted_ns += wall->by[i];
        largest = wall->by[i] > wall->by[largest] ? i : largest;
    }
    /* The rest is time in which the job's own containers had no process. */
    bool has_rest = counted_ns + sum->observed_ns / SLACK_FRACTION <= sum->observed_ns;
    double scale = has_rest ? 1 : (double)sum->observed_ns / (double)MAX(counted_ns, 1);

    for (int i = 0; i < WALL_CLASSES; i++)
        put(sum, TOTAL_WALL + i, scale * (double)wall->by[i]);
    make_whole(sum, TOTAL_WALL, WALL_CLASSES, TOTAL_WALL + (has_rest ? WALL_IDLE : largest));
    for (int i = 0; wall->saw_python && i < PHASES; i++)
        put(sum, TOTAL_PHASE + i, scale * (double)wall->phases[i]);
    if (wall->saw_python)
        make_whole(sum, TOTAL_PHASE, PHASES, TOTAL_PHASE + PHASE_OTHER);
    sum->totals[TOTAL_WALL_TICKS] = wall->ticks;
    sum->measured[TOTAL_WALL_TICKS] = true;
    for (int i = 0; i < CAUSE_COUNT; i++)
        put(sum, TOTAL_COST_OF(i), scale * (double)wall->costs[i]);
    split_lookups(sum);
    cost_ranges_set(sum);

    wall_rows_merge(&sum->wall_rows, &wall->rows);
    for (size_t i = 0; i < sum->wall_rows.count; i++) {
        uint64_t *amounts = sum->wall_rows.items[i].amounts;
        for (int amount = 0; amount < SUMMED_AMOUNTS; amount++)
            amounts[amount] = (uint64_t)(scale * (double)amounts[amount]);
    }
    /* Some rank always waits least, by chance. */
    if ((double)wall->lead_ns >= LATE_SHARE * (double)wall->compared_ns)
        put(sum, TOTAL_WALL_LEAD, scale * (double)wall->lead_ns);
    put_ranks(window, sum);
    put_python(window, sum);
    attrs_set_string(&sum->arena, &sum->facts, "runprobe.loop.thread", wall->loop_name);
    put(sum, TOTAL_LOOP_CPU, scale * (double)wall->loop_cpu_ns);
    put(sum, TOTAL_LOOP_SLEEP, scale * (double)wall->loop_sleep_ns);
    sum->measured[TOTAL_LOOP_CPU] = sum->measured[TOTAL_LOOP_SLEEP] = wall->ticks > 0;
}
