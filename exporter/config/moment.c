#include "exporter/config/moment.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

#include "exporter/base/cleanup.h"
#include "exporter/base/clock.h"
#include "exporter/base/text.h"
#include "exporter/base/units.h"

#define DAY_NS (86400 * NS_PER_S)

enum { TM_FIRST_YEAR = 1900, LEAP_YEAR = 1972, LAST_YEAR = 2500, MAX_TYPED = 64 };

static const char *read_fraction(const char *text, uint64_t *ns)
{
    if (text[0] != '.' || !isdigit((unsigned char)text[1]))
        return text;
    text++;
    for (uint64_t unit = NS_PER_S / 10; isdigit((unsigned char)*text); unit /= 10)
        *ns += unit * (*text++ - '0');
    return text;
}

/* With no zone, it is in UTC, as reports are. */
static bool parse_clock(const char *text, const char *format, struct moment *moment)
{
    struct tm time = {.tm_year = LEAP_YEAR - TM_FIRST_YEAR, .tm_mday = 1}, zone = {0};
    uint64_t fraction_ns = 0;
    const char *rest = strptime(text, format, &time);

    if (rest && *rest == ':' && (rest = strptime(rest, ":%S", &time)))
        rest = read_fraction(rest, &fraction_ns);
    if (rest && *rest)
        rest = strcmp(rest, " UTC") == 0 ? "" : strptime(rest, "%z", &zone);
    if (!rest || *rest || time.tm_year + TM_FIRST_YEAR > LAST_YEAR)
        return false;
    int day = time.tm_mday;
    time_t seconds = timegm(&time) - zone.tm_gmtoff;
    moment->ns = seconds * NS_PER_S + fraction_ns;
    /* timegm() turns February 30 into a day in March. */
    return seconds > 0 && time.tm_mday == day;
}

int moment_parse(const char *text, struct moment *ret_moment, struct error *error)
{
    static const struct {
        const char *format;
        enum moment_base base;
    } forms[] = {{"%Y-%m-%dT%H:%M", MOMENT_EPOCH},
                 {"%Y-%m-%d %H:%M", MOMENT_EPOCH},
                 {"%m-%d %H:%M", MOMENT_LEAP_YEAR},
                 {"%H:%M", MOMENT_MIDNIGHT}};
    char typed[MAX_TYPED + 1];
    bool fits = strlen(text) <= MAX_TYPED;

    TEXT_COPY(typed, text + strspn(text, " \t"));
    for (size_t length = strlen(typed); length && typed[length - 1] == ' ';)
        typed[--length] = '\0';
    *ret_moment = (struct moment){0, MOMENT_RUN_START};
    if (fits && (strcmp(typed, "0") == 0 || (units_parse_duration(typed, &ret_moment->ns) == 0 &&
                                             ret_moment->ns <= INT64_MAX)))
        return 0;
    for (size_t i = 0; fits && i < ARRAY_SIZE(forms); i++) {
        ret_moment->base = forms[i].base;
        if (parse_clock(typed, forms[i].format, ret_moment))
            return 0;
    }
    return error_set(error, -EINVAL,
                     "must be a time such as 14:00:30 or 2026-01-31 14:00 (in UTC), or a duration "
                     "after the run's start such as 10m, not '%.64s'",
                     text);
}

/* In the day or the year that is `shift` after the one of `near_ns`. */
static uint64_t occurrence(struct moment moment, uint64_t near_ns, int shift)
{
    struct tm time, near;

    if (moment.base == MOMENT_MIDNIGHT)
        return (near_ns / DAY_NS + shift) * DAY_NS + moment.ns % DAY_NS;
    gmtime_r(&(time_t){(time_t)(moment.ns / NS_PER_S)}, &time);
    gmtime_r(&(time_t){(time_t)(near_ns / NS_PER_S)}, &near);
    time.tm_year = near.tm_year + shift;
    return timegm(&time) * NS_PER_S + moment.ns % NS_PER_S;
}

uint64_t moment_in_run(struct moment moment, uint64_t start_ns, uint64_t end_ns)
{
    if (moment.base == MOMENT_EPOCH || moment.base == MOMENT_RUN_START)
        return moment.ns + (moment.base == MOMENT_RUN_START ? start_ns : 0);
    int shift = occurrence(moment, start_ns, 0) < start_ns;
    uint64_t next_ns = occurrence(moment, start_ns, shift);
    uint64_t last_ns = occurrence(moment, start_ns, shift - 1);

    /* Reports print a run's start without its seconds, or their fraction. */
    if (last_ns / (60 * NS_PER_S) == start_ns / (60 * NS_PER_S))
        return last_ns;
    return next_ns <= end_ns || next_ns - end_ns <= start_ns - last_ns ? next_ns : last_ns;
}
