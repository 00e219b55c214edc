/* long_run PROGRAM STORE PODS HOURS MINUTES: writes a troubled run, checks it, and times its
 * report. */
#include "tests/bench/long_run.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define REPORT_TARGET_NS NS_PER_S
enum { REPORT_TARGET_KB = 100000 };

static const char *mark(bool met)
{
    return met ? "met" : "MISSED";
}

static void print_size(const char *what, struct trace_size size)
{
    printf("%-14s %8" PRIu64 " bytes %5" PRIu64 " spans (at most %d and %d: %s)\n", what,
           size.bytes, size.spans, MOST_BYTES, MOST_SPANS,
           mark(size.bytes <= MOST_BYTES && size.spans <= MOST_SPANS));
}

static void check_totals(const struct sim *sim)
{
    AUTO_SUMMARY summary = {0};
    struct error error;

    require(run_read(sim->source, &(struct run_query){.run = sim->run}, &summary, &error) == 0);
    bool exact = memcmp(summary.sum.totals, sim->totals, sizeof(sim->totals)) == 0;
    printf("totals         equal to the input: %s\n", mark(exact));
}

/* The targets are for 64 pods, and grow with a wider run. */
static void time_report(const char *program, const char *store, long scale)
{
    uint64_t start_ns = clock_monotonic_ns();
    struct rusage usage;
    int status;
    pid_t child = fork();

    if (child == 0) {
        dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
        execl(program, program, "report", SIM_RUN_ID, "--store", store, "--format", "json", NULL);
        _exit(127);
    }
    require(child > 0 && wait4(child, &status, 0, &usage) == child && status == 0);
    uint64_t took_ns = clock_monotonic_ns() - start_ns;
    printf("report         %.2f s, %ld MB (at most %ld s and %ld MB: %s)\n", seconds_of(took_ns),
           usage.ru_maxrss / 1000, scale, 100 * scale,
           mark(took_ns < REPORT_TARGET_NS * scale && usage.ru_maxrss < REPORT_TARGET_KB * scale));
}

int main(int argc, char **argv)
{
    require(argc == 6);
    long pods = strtol(argv[3], NULL, 10), hours = strtol(argv[4], NULL, 10);
    long minutes = strtol(argv[5], NULL, 10);
    require(pods >= 2 && pods <= SIM_PODS && hours >= 4 && hours <= 168 && minutes >= 1);
    AUTO(sim_free)
    struct sim *sim =
        sim_open(&(struct sim){argv[2], (int)pods, (int)pods, .window_ns = minutes * MINUTE});

    sim_troubled_run(sim, hours * HOUR);
    printf("%ld pods, %ld hours\n", pods, hours);
    print_size("run trace", sim_run_trace(sim));
    print_size("largest pod's", sim_largest(sim, false));
    print_size("largest slice", sim_largest(sim, true));
    check_totals(sim);
    time_report(argv[1], argv[2], MAX(pods / 64, 1));
    return 0;
}
