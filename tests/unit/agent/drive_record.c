/* drive_record CGROUP: prints a reading of the real probes each second, until its input ends. */
#include <poll.h>

#include "exporter/base/clock.h"
#include "exporter/probe/probes.h"
#include "exporter/record/wall_account.h"
#include "tests/support/readings.h"

static struct measures *measures_of(void *context, uint64_t cgroup)
{
    (void)cgroup;
    return context;
}

static bool is_removed(void *context, uint64_t cgroup)
{
    (void)context, (void)cgroup;
    return false;
}

/* The names of this machine's other tasks stay out of the recording. */
static void describe_holder(void *context, uint64_t cgroup, uint64_t holder, const char *comm,
                            struct neighbor *ret_neighbor)
{
    (void)context, (void)cgroup, (void)holder, (void)comm;
    *ret_neighbor = (struct neighbor){NEIGHBOR_WORKLOAD, "neighbour"};
}

static struct whereabouts locate(void *context, uint64_t cgroup)
{
    (void)context;
    return (struct whereabouts){cgroup, .in_main_container = true};
}

int main(int argc, char **argv)
{
    struct measures measures = {0};
    struct probe_options options = {
        argv[argc - 1],
        .stuck_ns = 30 * NS_PER_S,
        .event_interval_ns = 15 * NS_PER_S,
        .max_cgroups = 16,
        .max_threads = 1024,
        .sampling_share = 1,
        .sink = {measures_of, is_removed, describe_holder, locate, wall_account, &measures}};
    AUTO(probes_free) struct probes *probes = NULL;
    struct error error;

    for (int i = 0; i < SIGNAL_COUNT; i++) {
        options.enabled[i] = true;
        options.slow_ns[i] = 20 * NS_PER_MS;
    }
    if (probes_start(&options, &probes, &error) < 0)
        return fprintf(stderr, "%s\n", error.text);
    dprintf(STDOUT_FILENO, "ready\n");
    for (uint64_t start_ns = clock_monotonic_ns(), last = false; !last;) {
        last = poll(&(struct pollfd){STDIN_FILENO, .events = POLLIN}, 1, 1000) > 0;
        probes_tick(probes);
        probes_read(probes, last);
        probes_next_window(probes);
        uint64_t now_ns = clock_monotonic_ns();
        json_auto_t *reading = reading_to_json(&measures, start_ns, now_ns - start_ns);
        json_dumpf(reading, stdout, JSON_COMPACT | JSON_REAL_PRECISION(12));
        putchar('\n');
        measures_done(&measures);
        start_ns = now_ns;
    }
    return 0;
}
