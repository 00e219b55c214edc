#include "exporter/balance/actuator.h"

#include <fts.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "exporter/base/text.h"

/* With the usual 100 ms, a restrained job would run in lumps long enough to delay requests. */
enum { SHORT_PERIOD_US = 10000, LEAST_QUOTA_US = 1000 };

/* The writer of memory.high does the reclaiming, and must not be kept long. */
enum { MIB = 1 << 20, LONGEST_RECLAIM_BYTES = 256 * MIB };

DEFINE_AUTO(FTS *, fts_close)

static enum knob weight_knob(const struct knobs *knobs)
{
    return knobs->v1 ? KNOB_SHARES : KNOB_WEIGHT;
}

int actuator_check(const struct knobs *knobs, const char *cgroup, enum resource resource,
                   bool to_write, struct error *error)
{
    enum knob knob = resource == RESOURCE_IO       ? KNOB_IO_MAX
                     : resource == RESOURCE_MEMORY ? KNOB_MEMORY_HIGH
                                                   : weight_knob(knobs);
    char path[2 * PATH_MAX];

    snprintf(path, sizeof(path), "%s%s/%s", knobs->mount, cgroup, knob_files[knob]);
    if (eaccess(path, to_write ? W_OK : R_OK) == 0)
        return 0;
    if (errno != ENOENT)
        return error_set(
            error, -errno,
            "cannot write %s: %s; run as root, with the cgroup tree mounted read-write", path,
            strerror(errno));
    if (knobs->v1)
        return error_set(error, -ENOENT,
                         "there is no %s; on this hybrid host the workload must be at the same "
                         "path in the v1 cpu tree",
                         path);
    return error_set(error, -ENOENT,
                     "there is no %s; write +%s to its parent's cgroup.subtree_control", path,
                     resource_name(resource));
}

/* -1 for "max", and for a knob that cannot be read. */
static long long original_number(const struct knobs *knobs, const char *cgroup, enum knob knob)
{
    struct knob_value value;

    return knob_original(knobs, cgroup, knob, &value) == 0 ? atoll(value.text) : -1;
}

static int change_number(struct knobs *knobs, const char *cgroup, enum knob knob, long long number,
                         struct error *error)
{
    char text[KNOB_VALUE_SIZE];

    snprintf(text, sizeof(text), "%lld", number);
    return knob_change(knobs, cgroup, knob, text, error);
}

static int set_weighting(struct knobs *knobs, const char *cgroup, enum weighting weighting,
                         struct error *error)
{
    enum knob knob = weight_knob(knobs);
    long long was_idle = original_number(knobs, cgroup, KNOB_IDLE), least = knobs->v1 ? 2 : 1;

    if (was_idle > 0 || (!weighting && !journal_find(&knobs->journal, cgroup, knob)))
        return 0;
    if (weighting == WEIGHT_IDLE && was_idle == 0)
        return knob_change_idle(knobs, cgroup, true, error);
    long long original = original_number(knobs, cgroup, knob);
    long long weight = weighting == WEIGHT_IDLE ? least : MAX(original >> weighting, least);
    return knob_change_idle(knobs, cgroup, false, error)
               ?: change_number(knobs, cgroup, knob, weight, error);
}

static long long quota_us(double cores, long long period_us)
{
    return MAX((long long)floor(cores * (double)period_us + 1e-6), LEAST_QUOTA_US);
}

static int set_v2_quota(struct knobs *knobs, const char *cgroup, double cores, struct error *error)
{
    long long quota = quota_us(cores, SHORT_PERIOD_US), own_quota, own_period;
    struct knob_value value = {""};

    knob_original(knobs, cgroup, KNOB_MAX, &value);
    if (sscanf(value.text, "%lld %lld", &own_quota, &own_period) < 2 ||
        (double)quota / SHORT_PERIOD_US < (double)own_quota / (double)own_period)
        snprintf(value.text, sizeof(value.text), "%lld %d", quota, SHORT_PERIOD_US);
    return knob_change(knobs, cgroup, KNOB_MAX, value.text, error);
}

/* For a v1 cgroup that has a quota of its own. No order of two writes could change its period. */
static int move_v1_quota(struct knobs *knobs, const char *cgroup, double cores, bool upward,
                         struct error *error)
{
    long long original = original_number(knobs, cgroup, KNOB_QUOTA);
    long long quota = MIN(quota_us(cores, original_number(knobs, cgroup, KNOB_PERIOD)), original);
    struct knob_value now;

    if (original < 0 || knob_read(knobs, cgroup, KNOB_QUOTA, &now) < 0 ||
        upward != (quota > atoll(now.text)))
        return 0;
    int result = change_number(knobs, cgroup, KNOB_QUOTA, quota, error);
    return result == -ENOENT ? 0 : result;
}

/* v1 refuses a quota below a child's, so parents rise first and children fall first. */
static int move_v1_quotas(struct knobs *knobs, const char *cgroup, double cores,
                          struct error *error)
{
    char top[2 * PATH_MAX], *tops[] = {top, NULL};
    int result = 0;

    snprintf(top, sizeof(top), "%s%s", knobs->mount, cgroup);
    AUTO(fts_close) FTS *walk = fts_open(tops, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    if (!walk)
        return error_no_memory(error);
    for (const FTSENT *entry; result == 0 && (entry = fts_read(walk));)
        if (entry->fts_info == FTS_D || entry->fts_info == FTS_DP)
            result = move_v1_quota(knobs, entry->fts_path + strlen(knobs->mount), cores,
                                   entry->fts_info == FTS_D, error);
    return result;
}

static int set_v1_quota(struct knobs *knobs, const char *cgroup, double cores, struct error *error)
{
    if (original_number(knobs, cgroup, KNOB_QUOTA) >= 0)
        return move_v1_quotas(knobs, cgroup, cores, error);

    long long quota = quota_us(cores, SHORT_PERIOD_US);
    struct knob_value now = {""};
    knob_read(knobs, cgroup, KNOB_QUOTA, &now);
    bool upward = atoll(now.text) > 0 && quota > atoll(now.text);
    cores = (double)quota / SHORT_PERIOD_US;
    return (upward ? 0 : move_v1_quotas(knobs, cgroup, cores, error))
               ?: change_number(knobs, cgroup, KNOB_PERIOD, SHORT_PERIOD_US, error)
               ?: change_number(knobs, cgroup, KNOB_QUOTA, quota, error)
               ?: (upward ? move_v1_quotas(knobs, cgroup, cores, error) : 0);
}

int actuator_set(struct knobs *knobs, const char *cgroup, const struct cpu_setting *setting,
                 struct error *error)
{
    int result = knobs_check(knobs, cgroup, error)
                     ?: set_weighting(knobs, cgroup, setting->weighting, error);

    if (result < 0 || setting->quota_cores <= 0)
        return result;
    return (knobs->v1 ? set_v1_quota : set_v2_quota)(knobs, cgroup, setting->quota_cores, error);
}

/* `own` is a number, or "max". */
static uint64_t at_most(uint64_t wanted, const char *own)
{
    return MIN(wanted, strtoull(own, NULL, 10) ?: UINT64_MAX);
}

int actuator_limit_io(struct knobs *knobs, const char *cgroup, const char *device,
                      uint64_t bytes_per_s, struct error *error)
{
    char reads[24] = "", writes[24] = "", requests[64] = "";
    struct knob_value value = {""};

    knob_original_of_device(knobs, cgroup, device, &value);
    sscanf(value.text, "%*s rbps=%23s wbps=%23s %63[^\n]", reads, writes, requests);
    if (bytes_per_s)
        SAY(value.text, "%.15s rbps=%" PRIu64 " wbps=%" PRIu64 " %.48s", device,
            at_most(bytes_per_s, reads), at_most(bytes_per_s, writes), requests);
    return knob_change(knobs, cgroup, KNOB_IO_MAX, value.text, error);
}

/* memory.high never kills, and above all that is not cache it throttles nothing for long. */
int actuator_limit_cache(struct knobs *knobs, const char *cgroup, const struct memory_gauge *now,
                         uint64_t bytes, struct error *error)
{
    uint64_t high = growth(now->cache_bytes, now->bytes) +
                    MAX(bytes, growth(LONGEST_RECLAIM_BYTES, now->cache_bytes));
    const struct journal_entry *entry = journal_find(&knobs->journal, cgroup, KNOB_MEMORY_HIGH);
    uint64_t last = entry ? strtoull(entry->current, NULL, 10) : 0;
    struct knob_value original = {""};

    /* Each new value is a write of the journal. */
    high = last >= high && last - high <= bytes / 4 + MIB ? last : roundup(high + bytes / 8, MIB);
    knob_original(knobs, cgroup, KNOB_MEMORY_HIGH, &original);
    return change_number(knobs, cgroup, KNOB_MEMORY_HIGH, (long long)at_most(high, original.text),
                         error);
}
