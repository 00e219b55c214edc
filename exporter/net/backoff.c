#include "exporter/net/backoff.h"

#include <sys/param.h>

uint64_t backoff_next_ns(struct backoff *backoff, uint64_t asked_ns, bool hurried, uint32_t random)
{
    uint64_t least_ns = hurried ? NS_PER_S / 10 : NS_PER_S;
    uint64_t most_ns = hurried ? NS_PER_S : 30 * NS_PER_S;
    uint64_t own_ns = MIN(MAX(2 * backoff->last_ns, least_ns), most_ns);

    backoff->last_ns = MAX(own_ns, MIN(asked_ns, BACKOFF_MAX_ASKED_NS));
    return backoff->last_ns + backoff->last_ns / 4096 * (random % 1024);
}
