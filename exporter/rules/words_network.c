/* The words for time lost to lookups, lost packets and slow peers. */
#include <inttypes.h>

#include "exporter/rules/subject.h"

static void cite_lookup(const struct subject *subject, const char *event, struct finding *out)
{
    const char *name = event_text(subject, event, "dns.question.name");
    const char *server = event_text(subject, event, "network.peer.address");

    if (name[0] && server[0])
        add_line(out->evidence, "One was for %s, sent to %s.", name, server);
    else if (name[0] || server[0])
        add_line(out->evidence, "One was %s %s.", name[0] ? "for" : "sent to",
                 name[0] ? name : server);
}

void word_dns_timeouts(const struct subject *subject, struct finding *out)
{
    SAY(out->summary, "DNS queries went unanswered, and the resolver waited each one out.");
    add_line(out->evidence, "%" PRIu64 " of %" PRIu64 " queries timed out.",
             subject->totals[TOTAL_DNS_TIMEOUTS], subject->totals[TOTAL_DNS_QUERIES]);
    cite_lookup(subject, "runprobe.dns.timeout", out);
    SAY(out->advice, "Reuse connections so that fewer lookups are made, and set the resolver "
                     "options timeout:1 and single-request-reopen (the pod's dnsConfig).");
}

void word_dns_slow(const struct subject *subject, struct finding *out)
{
    uint64_t queries = subject->totals[TOTAL_DNS_QUERIES];

    SAY(out->summary, "%s looked up names%s.", actor_of(subject), actor_place(subject).text);
    add_line(out->evidence, "%" PRIu64 " queries took %s on average.", queries,
             DURATION(subject->totals[TOTAL_DNS_TIME] / (queries ?: 1)));
    cite_lookup(subject, "runprobe.dns.slow", out);
    SAY(out->advice, "Reuse connections (one session or client a worker), so that a name is looked "
                     "up once; or ask for a DNS cache on the node.");
}

void word_dns_search(const struct subject *subject, struct finding *out)
{
    SAY(out->summary, "Each name was first tried with every suffix of the DNS search path.");
    add_line(out->evidence, "%.1f queries were wasted for each of %" PRIu64 " answers.",
             (double)subject->totals[TOTAL_DNS_SEARCH_MISSES] /
                 (double)(subject->totals[TOTAL_DNS_SEARCHES] ?: 1),
             subject->totals[TOTAL_DNS_SEARCHES]);
    cite_lookup(subject, "runprobe.dns.nxdomain", out);
    SAY(out->advice,
        "Set the resolver option ndots:1 (the pod's dnsConfig), or end the host name with a dot.");
}

static const char *peer_of(const struct subject *subject)
{
    const struct wall_key *key = &subject->chain.key;

    return key->peer_name[0] ? key->peer_name : key->peer[0] ? key->peer : NULL;
}

static void word_dropped_syns(const struct subject *subject, const char *peer, struct finding *out)
{
    SAY(out->summary,
        "Attempts to connect to %s were dropped, though it was up, and each was made again "
        "a second or more later.",
        peer);
    add_line(out->evidence, "%" PRIu64 " SYNs were sent again, for %" PRIu64 " connections.",
             subject->totals[TOTAL_TCP_CONNECT], subject->totals[TOTAL_TCP_CONNECTIONS]);
    SAY(out->advice,
        "Its accept queue is probably full: raise the server's listen backlog, or reuse "
        "connections. If ListenOverflows there is 0, have the path checked for drops.");
}

void word_tcp(const struct subject *subject, struct finding *out)
{
    const uint64_t *totals = subject->totals;
    const struct row *peer = worst_row(subject, BREAKDOWN_PEERS);
    const struct replica *replica =
        peer ? summary_peer_replica(subject->summary, subject->replica, peer->name) : NULL;
    char label[128];
    const char *name = replica ? replica_label(replica, label)
                               : peer_of(subject) ?: peer ? peer->name : "its peers";
    bool is_download = subject->chain.key.detail == DETAIL_DOWNLOAD_LOSS;

    if (subject->chain.key.detail == DETAIL_SYN_DROPPED) {
        word_dropped_syns(subject, name, out);
        return;
    }
    SAY(out->summary,
        "Packets %s %s were lost, and connections stood still until they were sent again.",
        is_download ? "from" : "to", name);
    if (is_download)
        add_line(out->evidence, "Segments from it arrived out of order, as they do after a loss.");
    else
        add_line(out->evidence,
                 "%" PRIu64
                 " segments were retransmitted, %.1f%% of those connections', with %" PRIu64
                 " timeouts.",
                 totals[TOTAL_TCP_RETRANSMITTED],
                 100.0 * (double)totals[TOTAL_TCP_RETRANSMITTED] /
                     (double)(totals[TOTAL_TCP_AFFECTED] ?: 1),
                 totals[TOTAL_TCP_TIMEOUTS]);
    SAY(out->advice,
        "Have the path from this node to %s checked for drops (ethtool -S, MTU), and rerun on "
        "another node meanwhile.",
        name);
}

static void cite_connections(const struct subject *subject, struct finding *out)
{
    uint64_t opened = subject->totals[TOTAL_TCP_CONNECTIONS];

    if (subject->chain.key.peer_name[0] && subject->chain.key.peer[0])
        add_line(out->evidence, "Its address was %s.", subject->chain.key.peer);
    if (opened > 1)
        add_line(out->evidence, "The run opened %" PRIu64 " connections, %.3g a second.", opened,
                 (double)opened / subject->observed_s);
    cite_refusals(subject, out);
}

void cite_refusals(const struct subject *subject, struct finding *out)
{
    const struct worst_event *event = summary_event(subject->summary, "runprobe.tcp.refused");
    const char *address = event ? attrs_string(&event->event.attrs, "network.peer.address") : "";

    if (!subject->totals[TOTAL_TCP_REFUSED])
        return;
    if (address[0])
        add_line(out->evidence, "Connections refused: %" PRIu64 ", one by port %" PRId64 " of %s.",
                 subject->totals[TOTAL_TCP_REFUSED],
                 attrs_int(&event->event.attrs, "network.peer.port", 0), address);
    else
        add_line(out->evidence, "Connections refused: %" PRIu64 ".",
                 subject->totals[TOTAL_TCP_REFUSED]);
}

static void advise_on_replies(const struct subject *subject, bool is_new, struct finding *out)
{
    if (subject->chain.key.phase == PHASE_LOGGING)
        SAY(out->advice,
            "Log less often, or from a background thread (logging.handlers.QueueHandler).");
    else if (blocks_event_loop(subject))
        SAY(out->advice,
            "The call blocks the event loop, and every request on it. Await an asynchronous "
            "client, or make the call in a thread pool.");
    else if (is_new)
        SAY(out->advice, "Reuse connections, or %s.", overlap_advice(subject).text);
    else
        SAY(out->advice, "Make fewer, larger requests, or %s.", overlap_advice(subject).text);
}

void word_remote(const struct subject *subject, struct finding *out)
{
    const struct wall_row *chain = &subject->chain;
    const char *peer = peer_of(subject) ?: "a network peer";
    double waits = seconds_of(chain->amounts[AMOUNT_WAITS]);
    bool is_new = waits >= 3 && chain->amounts[AMOUNT_NEW] >= chain->amounts[AMOUNT_TIME] / 2 &&
                  subject->totals[TOTAL_TCP_CONNECTIONS] >= 3;
    char each[64] = "";

    if (waits >= 3)
        SAY(each, ", %s %s", DURATION(mean_wait_ns(subject)),
            chain->key.detail == DETAIL_CONNECTING ? "each time" : "a request");
    SAY(out->summary, "%s waited%s %s %s%s%s.", actor_of(subject), actor_place(subject).text,
        chain->key.detail == DETAIL_CONNECTING ? "to connect to"
        : chain->key.detail == DETAIL_SENDING  ? "to send to"
                                               : "for",
        peer, each,
        is_new && chain->key.detail != DETAIL_CONNECTING ? ", on a new connection each time" : "");
    cite_connections(subject, out);
    switch (chain->key.detail) {
    case DETAIL_NAGLE:
        add_line(
            out->evidence,
            "Nagle's algorithm held the end of each request until the peer's delayed ACK came.");
        SAY(out->advice, "Set TCP_NODELAY on the socket, or send each request in one write.");
        break;
    case DETAIL_PEER_NAGLE:
        add_line(out->evidence, "The rest of each reply came just after this side's delayed ACK, "
                                "as Nagle's algorithm does.");
        SAY(out->advice,
            "Set TCP_NODELAY on the server's sockets, or have it send each reply in one write.");
        break;
    case DETAIL_CONNECTING:
        SAY(out->advice, "%s",
            subject->totals[TOTAL_TCP_CONNECT]
                ? "The peer did not answer at first. Start it earlier, or look for a firewall or a "
                  "full accept queue (ss -lnt)."
                : "Reuse connections, so that each is made once.");
        break;
    case DETAIL_SENDING:
        SAY(out->advice, "The peer or the path takes no more. Send less, or %s.",
            overlap_advice(subject).text);
        break;
    default:
        advise_on_replies(subject, is_new, out);
    }
}
