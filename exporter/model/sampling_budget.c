#include "exporter/model/sampling_budget.h"

#include <math.h>

#include "exporter/base/clock.h"

/* Threads tick together, so use comes in bursts, and is judged over this long. */
#define INTERVAL_S 10.0
/* One thread reads them all, however many CPUs the node has. */
#define SAMPLES_PER_SECOND 3000.0
#define LONGEST_BURST_OF_SAMPLES_S 2.0
/* Doubling the rate from here leaves room to spare, so that it does not swing. */
#define LIGHT_LOAD 0.25

int sampling_budget_update(struct sampling_budget *budget, struct sampling_use use)
{
    double elapsed_s = seconds_of(use.at_ns - budget->judged.at_ns);
    /* Each is the time whose allowance has been used. */
    double cpu_s = seconds_of(use.cpu_ns - budget->judged.cpu_ns) / budget->cpus;
    double samples_s = (double)(use.samples - budget->judged.samples) / SAMPLES_PER_SECOND;

    if (fmax(elapsed_s, cpu_s) < INTERVAL_S && samples_s < elapsed_s + LONGEST_BURST_OF_SAMPLES_S)
        return budget->halvings;
    double load = fmax(cpu_s, samples_s) / fmax(elapsed_s, 1);
    while (load < LIGHT_LOAD && budget->halvings > 0) {
        budget->halvings--;
        load *= 2;
    }
    while (load > 1 && budget->halvings < budget->most_halvings) {
        budget->halvings++;
        load /= 2;
    }
    budget->judged = use;
    return budget->halvings;
}
