#pragma once

#include "bpf/shared.h"

/* A tally's kind. */
enum tcp_phase { TCP_PHASE_CONNECT, TCP_PHASE_ESTABLISHED, TCP_CONNECTIONS };

/* The values of the last kind. */
enum { TCP_OPENED, TCP_REFUSED };

enum tcp_value {
    TCP_RETRANSMITTED,
    TCP_AFTER_TIMEOUT, /* of those, the ones that a timeout caused */
    TCP_TIMEOUTS,
    TCP_TIMEOUT_NS,
    TCP_PROBE_NS, /* stood still before a tail loss probe */
    TCP_SENT,     /* all segments of the connections that had to retransmit */
};

struct tcp_config {
    __u64 jiffy_ns;
    __u64 reports_failures; /* 6.17: the tracepoint also fires for a failed attempt */
};

struct tcp_event {
    struct event_header header; /* the duration is that of the timer that ran out, if one did */
    struct endpoint peer;
    __u32 segments;
    __u8 phase;
    __u8 after_timeout;
};
