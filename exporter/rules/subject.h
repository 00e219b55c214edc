/* A cause as it holds for one replica, and the words that all causes share. */
#pragma once

#include "exporter/rules/finding.h"

struct subject {
    const struct summary *summary;
    const struct replica *replica;
    const uint64_t *totals;
    double observed_s;
    /* The chain that most of the cost came through, with its like added. Zeros if none is known. */
    struct wall_row chain;
};

struct subject subject_of(const struct summary *summary, const struct replica *replica,
                          enum cause cause);

#define limit_of(subject, name)                                                                    \
    attrs_number(&(subject)->replica->sum.facts, "runprobe.limit." name, 0)

struct phrase {
    char text[200];
};

/* " in fetch (data.py:41)", or "" for an empty stack. */
struct phrase place_phrase(const char *stack);
/* "rank 3 of worker-1", or as much of that as tells anything. `rank` is from 1, or 0. */
struct phrase rank_phrase(const struct summary *summary, const struct replica *replica, int rank);
/* "its 2 loader workers". */
struct phrase workers_phrase(const struct wall_row *chain);
/* The chain's last link: "The loop", "It" or "They"; and where that was, as place_phrase(). */
const char *actor_of(const struct subject *subject);
struct phrase actor_place(const struct subject *subject);
/* Puts the share of the run, and the wait for the chain's workers, before a cause's own summary. */
void tell_chain(const struct subject *subject, double run_s, struct finding *finding);

bool blocks_event_loop(const struct subject *subject);
uint64_t worker_count(const struct wall_row *chain);
bool waits_for_workers(const struct subject *subject);
bool chain_has_frame_in(const struct subject *subject, const char *path);
/* Whether the chain is known to pass through a PyTorch DataLoader, which has num_workers. */
bool uses_data_loader(const struct subject *subject);
/* "raise num_workers; 6 CPUs were idle", or what stands for that in another job. */
struct phrase overlap_advice(const struct subject *subject);
double idle_cpus(const struct subject *subject);
double cores_usable(const struct subject *subject);
/* Of the waits that the chain's time was made of. 0 if that is not known. */
uint64_t mean_wait_ns(const struct subject *subject);

const struct row *worst_row(const struct subject *subject, enum breakdown_kind kind);
const char *event_text(const struct subject *subject, const char *name, const char *key);
void cite_threads(const struct subject *subject, enum reason reason, struct finding *out);
void cite_refusals(const struct subject *subject, struct finding *out);

/* Each sets a finding's summary, evidence and advice. */
typedef void cause_words(const struct subject *subject, struct finding *out);

void word_cause(const struct subject *subject, enum cause cause, struct finding *out);
cause_words word_throttled, word_neighbor, word_yielded, word_oversubscribed, word_disk,
    word_remote_fs, word_memory, word_blocked;
cause_words word_dns_timeouts, word_dns_slow, word_dns_search, word_tcp, word_remote;
cause_words word_input, word_churn, word_sleeping, word_outside, word_deadlock, word_kernel,
    word_gil, word_gc, word_start, word_recompiling, word_eval, word_checkpoint;
