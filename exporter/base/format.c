#include "exporter/base/format.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "exporter/base/clock.h"

static struct formatted three_digits(double value, const char *unit)
{
    struct formatted out;

    snprintf(out.text, sizeof(out.text), "%.*f %s", value < 9.995 ? 2 : value < 99.95, value, unit);
    return out;
}

struct formatted format_duration(uint64_t ns)
{
    uint64_t seconds = ns / NS_PER_S;
    struct formatted out = {"0"};

    if (seconds >= 3600)
        snprintf(out.text, sizeof(out.text), "%" PRIu64 " h %02d min", seconds / 3600,
                 (int)(seconds / 60 % 60));
    else if (seconds >= 120)
        snprintf(out.text, sizeof(out.text), "%d min %02d s", (int)(seconds / 60),
                 (int)(seconds % 60));
    else if (seconds >= 1)
        out = three_digits(seconds_of(ns), "s");
    else if (ns >= NS_PER_MS)
        out = three_digits((double)ns / 1e6, "ms");
    else if (ns > 0)
        out = three_digits((double)ns / 1e3, "us");
    return out;
}

struct formatted format_bytes(uint64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes / 1024;
    struct formatted out;
    int unit = 0;

    if (bytes < 1024) {
        snprintf(out.text, sizeof(out.text), "%d B", (int)bytes);
        return out;
    }
    for (; value >= 1024; unit++)
        value /= 1024;
    return three_digits(value, units[unit]);
}

struct formatted format_clock(uint64_t unix_ns)
{
    time_t seconds = (time_t)(unix_ns / NS_PER_S);
    struct formatted out;
    struct tm parts;

    strftime(out.text, sizeof(out.text), "%Y-%m-%d %H:%M:%S", gmtime_r(&seconds, &parts));
    return out;
}

struct formatted format_timestamp(uint64_t unix_ns)
{
    enum { DATE_LENGTH = 10, CLOCK_LENGTH = 19 };
    struct formatted out = format_clock(unix_ns);

    out.text[DATE_LENGTH] = 'T';
    snprintf(out.text + CLOCK_LENGTH, sizeof(out.text) - CLOCK_LENGTH, ".%03dZ",
             (int)(unix_ns / NS_PER_MS % 1000));
    return out;
}
