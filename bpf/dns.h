#pragma once

#include "bpf/dns_parse.h"
#include "bpf/keys.h"

#define DNS_TIMEOUT_NS 5000000000ULL

/* A tally's kind. */
enum dns_outcome {
    DNS_OK,
    DNS_NXDOMAIN,
    DNS_SERVFAIL,
    DNS_REFUSED,
    DNS_TIMEOUT,
    DNS_OTHER,
    DNS_OUTCOMES
};

enum dns_value {
    DNS_NS,
    DNS_WAIT_NS,       /* as DNS_NS, but lookups that overlap on one socket count once */
    DNS_SEARCHES,      /* answers that came at the end of a search path */
    DNS_SEARCH_MISSES, /* the NXDOMAINs before those answers */
    DNS_SEARCH_WAIT_NS,
    DNS_UNANSWERED_WAIT_NS, /* for timeouts, and for queries that were cut short */
};

/* A message being read, a query in flight, or with `end_ns` and `outcome` a settled lookup. */
struct dns_message {
    __u64 socket;
    __u64 cgroup;
    __u64 time_ns;
    __u64 end_ns;
    struct endpoint server;
    __u8 over_tcp;
    __u8 cut_short; /* its outcome is unknown, which is no failure */
    __u16 outcome;
    __u8 unconnected;      /* so its socket can ask several servers */
    __u8 copies, failures; /* sent, and failed; each has one writer, so neither needs a lock */
    struct dns_head head;
};

/* A cache of the servers that are asked on a port other than 53, each as its key_of_peer(). */
#define DNS_OTHER_SERVERS 1021

#define DNS_ANSWER_SIZE 512

/* The start of a reply, from which user space learns what a peer's address is called. */
struct dns_answer {
    __u64 cgroup;
    __u64 size;
    __u8 bytes[DNS_ANSWER_SIZE];
};

struct dns_event {
    struct event_header header;
    struct dns_message query;
};
