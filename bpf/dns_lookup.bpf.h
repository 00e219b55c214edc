/*
 * Pairs DNS replies with their queries, and settles each query exactly once.
 *
 * musl sends a copy of a question to each of its servers, and again to one that fails. The copies
 * are one query, which ends at the first answer, or when all have failed and no more follow.
 */
#pragma once

#include "bpf/dns.h"
#include "bpf/tally.bpf.h"

#define MAX_IN_FLIGHT 8192
/* Longer than a CPU quota's pause between two copies, and shorter than a resolver's patience. */
#define FAN_OUT_NS (250 * NS_PER_MS)
#define TOGETHER_NS (20 * NS_PER_MS)
#define SEARCH_STEP_NS NS_PER_S

struct question {
    __u32 name_hash;
    __u16 id;
    __u16 type;
};

/* No address: NAT can show a query and its reply with different ones. */
struct query_key {
    __u64 socket;
    struct question question;
};

/* It outlasts its query, as a copy may be sent after the answer has come. */
struct asked {
    struct question question;
    __u64 server; /* the key of the first */
    __u64 copies_until_ns;
    __u8 fanned_out, failed;
};

struct resolver {
    __u64 asked_ns; /* its latest query */
    __u64 closed_ns;
    __u64 gap_ns; /* when its TCP stream had a gap, after which a reply may go unread */
    __u64 got_truncated;
    __u64 waited_until_ns;
    __s64 in_flight;        /* copies */
    struct asked recent[2]; /* the later first */
};

struct search_key {
    __u64 cgroup;
    __u32 first_label_hash;
    __u32 type;
};

struct search {
    __u64 misses;
    __u64 wait_ns;
    __u64 last_miss_ns;
    __u64 longest_name;
};

BPF_TABLE(queries, BPF_MAP_TYPE_HASH, struct query_key, struct dns_message, MAX_IN_FLIGHT,
          BPF_F_NO_PREALLOC);
BPF_TABLE(resolvers, BPF_MAP_TYPE_HASH, __u64, struct resolver, MAX_IN_FLIGHT, BPF_F_NO_PREALLOC);
BPF_TABLE(searches, BPF_MAP_TYPE_LRU_HASH, struct search_key, struct search, 1024, 0);

static __always_inline void note_search_miss(const struct search_key *key,
                                             const struct dns_message *query, __u64 name_size,
                                             __u64 wait_ns, __u64 end_ns)
{
    struct search *search = find_or_add(&searches, key, &empty_tally, LOSS_PARTIES_FULL);

    if (!search)
        return;
    if (elapsed(search->last_miss_ns, query->time_ns) > SEARCH_STEP_NS)
        *search = (struct search){};
    __sync_fetch_and_add(&search->misses, 1);
    __sync_fetch_and_add(&search->wait_ns, wait_ns);
    search->last_miss_ns = end_ns;
    search->longest_name = MAX(search->longest_name, name_size);
}

/* A search path shows as NXDOMAINs, then at once an answer for a shorter name that begins alike. */
static __always_inline void follow_search(struct tally *tally, const struct dns_message *query,
                                          __u32 outcome, __u64 wait_ns, __u64 end_ns)
{
    const struct dns_head *head = &query->head;
    __u64 name_size = dns_name_size(head);
    struct search_key key = {query->cgroup, dns_name_hash(head, 1 + head->bytes[DNS_HEADER_SIZE]),
                             dns_question_type(head, name_size)};

    if (outcome == DNS_NXDOMAIN) {
        note_search_miss(&key, query, name_size, wait_ns, end_ns);
        return;
    }
    struct search *search = bpf_map_lookup_elem(&searches, &key);
    if (!search || name_size >= search->longest_name ||
        elapsed(search->last_miss_ns, query->time_ns) > SEARCH_STEP_NS)
        return;
    __s64 misses = search->misses, missed_ns = search->wait_ns;
    tally_add(tally, DNS_SEARCHES, 1);
    if (misses <= 0 || missed_ns < 0)
        return;
    __sync_fetch_and_add(&search->misses, -misses);
    __sync_fetch_and_add(&search->wait_ns, -missed_ns);
    tally_add(tally, DNS_SEARCH_MISSES, misses);
    tally_add(tally, DNS_SEARCH_WAIT_NS, missed_ns);
}

static __always_inline __u8 awaited_copies(const struct dns_message *query)
{
    return query->copies - query->failures;
}

/* Ends the wait for some copies. Returns the part that no other on their socket has covered. */
static __always_inline __u64 leave_resolver(const struct dns_message *query, __s64 copies,
                                            __u64 end_ns)
{
    __u64 socket = query->socket;
    struct resolver *resolver = bpf_map_lookup_elem(&resolvers, &socket);

    if (!copies)
        return 0;
    if (!resolver)
        return elapsed(query->time_ns, end_ns);
    __sync_fetch_and_add(&resolver->in_flight, -copies);
    /* An older query is still open, and its wait will cover this one's. */
    if (resolver->in_flight > 0 && query->time_ns > resolver->waited_until_ns + TOGETHER_NS)
        return 0;
    __u64 wait_ns = elapsed(MAX(query->time_ns, resolver->waited_until_ns), end_ns);
    resolver->waited_until_ns = MAX(resolver->waited_until_ns, end_ns);
    return wait_ns;
}

__noinline int dns_count(const struct dns_message *query)
{
    if (!query)
        return 0;
    __u32 outcome = query->outcome;
    __u64 end_ns = query->end_ns;
    __u64 duration = elapsed(query->time_ns, end_ns);
    __u64 wait_ns = leave_resolver(query, awaited_copies(query), end_ns);
    struct tally *tally = tally_of(query->cgroup, outcome, 0);

    if (!tally)
        return 0;
    tally_add(tally, DNS_NS, duration);
    tally_add(tally, DNS_WAIT_NS, wait_ns);
    tally_sample(tally, duration);
    if (outcome == DNS_TIMEOUT || query->cut_short)
        tally_add(tally, DNS_UNANSWERED_WAIT_NS, wait_ns);
    if (outcome == DNS_OK || outcome == DNS_NXDOMAIN)
        follow_search(tally, query, outcome, wait_ns, end_ns);
    if (query->cut_short || (outcome == DNS_OK && duration < config.slow_ns))
        return 0;

    struct dns_event *event = event_begin(tally, query->cgroup, duration, sizeof(*event));
    if (!event)
        return 0;
    event->header.end_ns = end_ns;
    bpf_probe_read_kernel(&event->query, sizeof(event->query), query);
    event_submit(event);
    return 0;
}

static __always_inline void set_outcome(struct dns_message *lookup, __u32 outcome, __u64 end_ns)
{
    __u64 deadline_ns = lookup->time_ns + DNS_TIMEOUT_NS;

    lookup->outcome = end_ns >= deadline_ns ? DNS_TIMEOUT : outcome;
    lookup->end_ns = MIN(end_ns, deadline_ns);
}

/*
 * Whoever deletes the query counts it, so a reply and the sweep cannot both do so. Its memory can
 * be reused at once, so it is copied out first. True if `lookup` is then to be counted.
 */
static __always_inline bool settle(const struct query_key *key, const struct dns_message *query,
                                   struct dns_message *lookup, __u32 outcome, __u64 end_ns)
{
    bpf_probe_read_kernel(lookup, sizeof(*lookup), query);
    set_outcome(lookup, outcome, end_ns);
    return bpf_map_delete_elem(&queries, key) == 0;
}

/* `head` gets what it can hold of the packet from `at`. This helper also reads its pages. */
static __always_inline void load_head(struct __sk_buff *skb, __u32 at, struct dns_head *head)
{
    __u64 last = MIN(elapsed(at, skb->len), DNS_HEAD_SIZE) - 1;

    barrier_var(last);
    if (last < DNS_HEAD_SIZE && !bpf_skb_load_bytes(skb, at, head->bytes, last + 1))
        head->size = last + 1;
}

static __always_inline bool read_question(const struct dns_message *message, struct query_key *key)
{
    const struct dns_head *head = &message->head;
    __u64 name_size = dns_name_size(head);

    key->socket = message->socket;
    key->question.id = DNS_ID(head);
    key->question.name_hash = dns_name_hash(head, name_size);
    key->question.type = dns_question_type(head, name_size);
    return name_size != 0;
}

#define SWAP(a, b)                                                                                 \
    do {                                                                                           \
        __auto_type held = (a);                                                                    \
        (a) = (b);                                                                                 \
        (b) = held;                                                                                \
    } while (0)

/*
 * The resolver asks again, so the earlier query has failed, or timed out by its clock. The two
 * change places.
 */
static __always_inline void supersede(struct dns_message *earlier, struct dns_message *query)
{
    SWAP(earlier->time_ns, query->time_ns);
    SWAP(earlier->copies, query->copies);
    SWAP(earlier->failures, query->failures);
    for (int i = 0; i < 4; i++)
        SWAP(earlier->server.address[i], query->server.address[i]);
    if (awaited_copies(query))
        set_outcome(query, DNS_TIMEOUT, earlier->time_ns);
    else
        set_outcome(query, earlier->outcome, earlier->end_ns);
}

static __always_inline struct asked *find_asked(struct resolver *resolver,
                                                const struct question *question)
{
    for (int i = 0; i < 2; i++) {
        const struct question *each = &resolver->recent[i].question;
        if (each->id == question->id && each->type == question->type &&
            each->name_hash == question->name_hash)
            return &resolver->recent[i];
    }
    return NULL;
}

static __always_inline bool is_copy(struct asked *asked, __u64 server, __u64 now)
{
    if (!asked || now >= asked->copies_until_ns)
        return false;
    if (server == asked->server)
        return asked->fanned_out && asked->failed;
    asked->fanned_out = true;
    return true;
}

static __always_inline void await_copy(struct resolver *resolver)
{
    if (resolver->in_flight <= 0)
        resolver->waited_until_ns = resolver->asked_ns;
    __sync_fetch_and_add(&resolver->in_flight, 1);
}

/* In two steps: 6.1 takes no map value from a global function's argument. */
static __always_inline bool keep_query(const struct query_key *key, const struct dns_message *query)
{
    static const struct dns_message not_yet_sent = {.time_ns = ~0ULL};
    struct dns_message *kept = find_or_add(&queries, key, &not_yet_sent, LOSS_TRACKING_FULL);

    return kept && !bpf_probe_read_kernel(kept, sizeof(*kept), query);
}

/* True if `query` has become a settled lookup. */
__noinline int dns_on_query(struct dns_message *query)
{
    struct query_key key = {};

    if (!query || (query->head.size >= DNS_HEADER_SIZE &&
                   (DNS_IS_REPLY(&query->head) || DNS_OPCODE(&query->head) != 0)))
        return 0;
    if (!read_question(query, &key)) {
        count_loss(LOSS_MALFORMED);
        return 0;
    }
    struct resolver *resolver =
        find_or_add(&resolvers, &key.socket, &empty_tally, LOSS_TRACKING_FULL);
    if (!resolver)
        return 0;
    resolver->asked_ns = query->time_ns;

    struct dns_message *earlier = bpf_map_lookup_elem(&queries, &key);
    __u64 server = key_of_peer(0, &query->server);
    if (is_copy(find_asked(resolver, &key.question), server, query->time_ns)) {
        if (earlier) {
            await_copy(resolver);
            earlier->copies++;
        }
        return 0;
    }
    query->copies = 1;
    query->failures = 0;
    if (earlier)
        supersede(earlier, query);
    else if (!keep_query(&key, query))
        return 0;
    await_copy(resolver);
    resolver->recent[1] = resolver->recent[0];
    resolver->recent[0] =
        (struct asked){key.question, server, .copies_until_ns = resolver->asked_ns + FAN_OUT_NS};
    return earlier != NULL;
}

static __always_inline __u32 outcome_of(__u8 rcode)
{
    switch (rcode) {
    case 0:
        return DNS_OK;
    case 2:
        return DNS_SERVFAIL;
    case 3:
        return DNS_NXDOMAIN;
    case 5:
        return DNS_REFUSED;
    default:
        return DNS_OTHER;
    }
}

static __always_inline struct dns_message *find_by_id(struct query_key *key)
{
    struct resolver *resolver = bpf_map_lookup_elem(&resolvers, &key->socket);

    for (int i = 1; resolver && i >= 0; i--) {
        if (resolver->recent[i].question.id != key->question.id)
            continue;
        key->question = resolver->recent[i].question;
        struct dns_message *query = bpf_map_lookup_elem(&queries, key);
        if (query)
            return query;
    }
    return NULL;
}

static __always_inline void note_truncation(__u64 socket)
{
    struct resolver *resolver = bpf_map_lookup_elem(&resolvers, &socket);

    if (resolver)
        resolver->got_truncated = true;
}

/* One server's failure leaves the query open, for the sweep to settle if no answer follows. */
static __always_inline bool hold_failure(const struct query_key *key, struct dns_message *query,
                                         __u32 outcome, __u64 now)
{
    struct resolver *resolver = bpf_map_lookup_elem(&resolvers, &key->socket);
    struct asked *asked = resolver ? find_asked(resolver, &key->question) : NULL;
    bool more_may_follow = asked && (asked->fanned_out || now < asked->copies_until_ns);

    if (!query->unconnected || (!more_may_follow && awaited_copies(query) == 1))
        return false;
    if (!awaited_copies(query))
        return true;
    if (asked) {
        asked->failed = true;
        asked->copies_until_ns = now + FAN_OUT_NS;
    }
    query->outcome = outcome;
    query->end_ns = now;
    query->failures++;
    __u64 wait_ns = leave_resolver(query, 1, now);
    struct tally *tally = tally_of(query->cgroup, outcome, 0);
    if (tally)
        tally_add(tally, DNS_WAIT_NS, wait_ns);
    return true;
}

/* True if `reply` has become a settled lookup. */
__noinline int dns_on_reply(struct dns_message *reply)
{
    struct query_key key = {};
    struct dns_message *query = NULL;

    if (!reply)
        return 0;
    bool has_header = reply->head.size >= DNS_HEADER_SIZE;
    if (has_header && !DNS_IS_REPLY(&reply->head))
        return 0;
    if (read_question(reply, &key))
        query = bpf_map_lookup_elem(&queries, &key);
    else if (has_header && DNS_QUESTIONS(&reply->head) == 0)
        query = find_by_id(&key);
    else
        count_loss(LOSS_MALFORMED);
    if (!query)
        return 0;
    if (DNS_IS_TRUNCATED(&reply->head))
        note_truncation(key.socket);
    __u32 outcome = outcome_of(DNS_RCODE(&reply->head));
    if (outcome != DNS_OK && outcome != DNS_NXDOMAIN &&
        hold_failure(&key, query, outcome, reply->time_ns))
        return 0;
    if (query->copies > 1)
        query->server = reply->server;
    return settle(&key, query, reply, outcome, reply->time_ns);
}

/* The count is a step of its own, as the calls beneath one program share 512 bytes of stack. */
static __always_inline void read_message(struct dns_message *message, bool egress)
{
    if (egress ? dns_on_query(message) : dns_on_reply(message))
        dns_count(message);
}
