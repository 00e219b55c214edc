#include "exporter/agent/privileges.h"

#include <string.h>
#include <sys/prctl.h>

#include "exporter/base/log.h"

/* The wider of two that would serve is tried first, so that the narrower one stays. */
static const struct {
    int number;
    const char *name;
} on_trial[] = {
    {CAP_SYS_ADMIN, "SYS_ADMIN"},
    {CAP_BPF, "BPF"},
    {CAP_DAC_OVERRIDE, "DAC_OVERRIDE"},
    {CAP_DAC_READ_SEARCH, "DAC_READ_SEARCH"},
};

static uint64_t effective_set(void)
{
    cap_t sets = cap_get_proc();
    uint64_t held = 0;

    for (cap_value_t number = 0; number < cap_max_bits(); number++) {
        cap_flag_value_t is_held = CAP_CLEAR;
        cap_get_flag(sets, number, CAP_EFFECTIVE, &is_held);
        held |= is_held ? CAPABILITY(number) : 0;
    }
    cap_free(sets);
    return held;
}

/* An empty inheritable set empties the ambient one too. */
static int set_capabilities(uint64_t effective, uint64_t permitted)
{
    cap_t sets = cap_init();

    for (cap_value_t number = 0; number < cap_max_bits(); number++) {
        cap_set_flag(sets, CAP_EFFECTIVE, 1, &number, effective >> number & 1);
        cap_set_flag(sets, CAP_PERMITTED, 1, &number, permitted >> number & 1);
    }
    int result = cap_set_proc(sets) < 0 ? -errno : 0;
    cap_free(sets);
    return result;
}

int privileges_drop(uint64_t wanted, bool (*works)(void *context), void *context,
                    struct error *error)
{
    uint64_t held = effective_set(), kept = held & wanted;

    for (size_t i = 0; i < ARRAY_SIZE(on_trial); i++)
        kept |= held & CAPABILITY(on_trial[i].number);
    for (size_t i = 0; i < ARRAY_SIZE(on_trial); i++) {
        uint64_t capability = kept & ~wanted & CAPABILITY(on_trial[i].number);
        if (!capability)
            continue;
        if (set_capabilities(kept & ~capability, held) == 0 && works(context))
            kept &= ~capability;
        else
            log_info("keeping CAP_%s, which is still needed", on_trial[i].name);
    }
    int result = set_capabilities(kept, kept);
    if (result == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        result = -errno;
    if (result < 0)
        return error_set(error, result,
                         "cannot give up privileges: %s; let the seccomp or LSM policy allow "
                         "capset() and prctl()",
                         strerror(-result));
    return 0;
}
