/* Which replica a peer was. Addresses are reused, by other replicas and by strangers. */
#include <sys/param.h>

#include "exporter/base/clock.h"
#include "exporter/model/summary.h"

/* For clocks that differ, and for a wait that ends after its peer has. */
#define SLACK_NS (10 * NS_PER_S)

static struct contact contact_of(const struct summary *summary, const struct replica *observer,
                                 const char *peer)
{
    struct contact all = {.first_start_ns = UINT64_MAX};

    for (const struct replica *replica = observer ?: summary->replicas;
         replica < (observer ? observer + 1 : summary->replicas + summary->replica_count);
         replica++) {
        const struct contact *one = contacts_find(&replica->contacts, peer);
        uint64_t end_ns = MAX(all.end_ns, one ? one->end_ns : 0);

        all = one && one->first_start_ns < all.first_start_ns ? *one : all;
        all.end_ns = end_ns;
    }
    return all;
}

static bool has_address(const struct replica *replica, const char *address)
{
    for (const char *at = replica->addresses; (at = strstr(at, address)); at++)
        if ((at == replica->addresses || at[-1] == ' ') && strchr(" ", at[strlen(address)]))
            return true;
    return false;
}

/* A pod has its address before its first container starts. Negative if they do not overlap. */
static double held_s(const struct replica *replica, uint64_t start_ns, uint64_t end_ns)
{
    uint64_t scheduled_ns = attrs_int(&replica->sum.facts, "runprobe.pod.scheduled_unix_nano", 0);
    uint64_t from_ns = MIN(replica->sum.start_ns, scheduled_ns ?: UINT64_MAX);

    return seconds_of(MIN(replica->sum.end_ns, end_ns) + SLACK_NS) -
           seconds_of(MAX(from_ns, start_ns));
}

static void strip_port(const char *peer, char address[64])
{
    bool has_port = peer[0] == '[' || strchr(peer, ':') == strrchr(peer, ':');

    if (sscanf(peer, peer[0] == '[' ? "[%63[^]]" : has_port ? "%63[^:]" : "%63s", address) != 1)
        address[0] = '\0';
}

const struct replica *summary_peer_replica(const struct summary *summary,
                                           const struct replica *observer, const char *peer)
{
    const struct contact contact = contact_of(summary, observer, peer);
    const struct replica *longest = NULL;
    bool held_at_first = false;
    double longest_s = 0;
    char address[64];

    strip_port(peer, address);
    for (size_t i = 0; address[0] && i < summary->replica_count; i++) {
        const struct replica *replica = &summary->replicas[i];
        double seconds = has_address(replica, address)
                             ? held_s(replica, contact.first_start_ns, contact.end_ns)
                             : 0;

        if (seconds <= 0)
            continue;
        held_at_first |= held_s(replica, contact.first_start_ns, contact.first_end_ns) > 0;
        longest = seconds > longest_s ? replica : longest;
        longest_s = MAX(longest_s, seconds);
    }
    return held_at_first ? longest : NULL;
}
