#include "exporter/report/attempts.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "exporter/base/clock.h"
#include "exporter/base/format.h"

/* An operator makes a job's pods within this of each other, by the API server's one clock. */
#define MADE_TOGETHER_S 2

struct attempt {
    uint64_t start_ns, end_ns;
    double created_s, scheduling_s, startup_s; /* NAN when unknown */
    const char *end_reason;
    int64_t exit_code; /* of the replica that gave the reason; -1 when unknown */
    int replicas, in_step;
    bool ended;
};

static double moment_s(const struct replica *replica, const char *name)
{
    char key[64];

    snprintf(key, sizeof(key), "runprobe.pod.%s_unix_nano", name);
    return attrs_number(&replica->sum.facts, key, NAN) / 1e9;
}

/* Argo numbers a step's tries: train(0), train(1). A loop's turns have more in their brackets. */
static size_t length_without_try(const char *role)
{
    const char *bracket = strrchr(role, '(');

    return bracket && strcmp(bracket + 1 + strspn(bracket + 1, "0123456789"), ")") == 0
               ? (size_t)(bracket - role)
               : strlen(role);
}

/* A step that was tried again, or a server that was replaced, does not say how the run ended. */
static bool was_replaced(const struct summary *summary, const struct replica *replica)
{
    const char *role = attrs_string(&replica->sum.facts, "ml.replica.role");
    size_t length = length_without_try(role),
           count = replica_is_in_step(replica) ? 0 : summary->replica_count;

    for (const struct replica *other = summary->replicas; other < summary->replicas + count;
         other++) {
        if (other == replica || other->sum.start_ns < replica->sum.end_ns)
            continue;
        const char *theirs = attrs_string(&other->sum.facts, "ml.replica.role");
        if (length_without_try(theirs) == length && strncmp(theirs, role, length) == 0)
            return true;
    }
    return false;
}

static void join(struct attempt *attempt, const struct summary *summary,
                 const struct replica *replica)
{
    const char *reason = attrs_string(&replica->sum.facts, "runprobe.pod.end_reason");

    if (strcmp(reason, "Completed") != 0 && was_replaced(summary, replica))
        reason = "";

    attempt->end_ns = MAX(attempt->end_ns, replica->sum.end_ns);
    attempt->scheduling_s =
        fmax(attempt->scheduling_s, moment_s(replica, "scheduled") - moment_s(replica, "created"));
    attempt->startup_s =
        fmax(attempt->startup_s, moment_s(replica, "started") - moment_s(replica, "scheduled"));
    if (reason[0] && (!attempt->end_reason || strcmp(attempt->end_reason, "Completed") == 0 ||
                      strcmp(reason, "OOMKilled") == 0)) {
        attempt->end_reason = reason;
        attempt->exit_code = attrs_int(&replica->sum.facts, "runprobe.pod.exit_code", -1);
    }
    attempt->replicas++;
    attempt->in_step += replica_is_in_step(replica);
    attempt->ended &= replica->ended;
}

static bool belongs(const struct attempt *attempt, const struct replica *replica)
{
    return replica->sum.start_ns < attempt->end_ns ||
           (replica_is_in_step(replica) && attrs_find(&replica->sum.facts, "ml.replica.role") &&
            fabs(moment_s(replica, "created") - attempt->created_s) <= MADE_TOGETHER_S);
}

static json_t *seconds_or_null(double seconds)
{
    return isnan(seconds) ? json_null() : json_real(round(fmax(seconds, 0) * 1000) / 1000);
}

static json_t *attempt_json(const struct attempt *attempt, size_t number)
{
    return json_pack(
        "{si ss ss sf sb si so so ss? so}", "number", (int)number, "start",
        format_timestamp(attempt->start_ns).text, "end", format_timestamp(attempt->end_ns).text,
        "duration_s", seconds_of(attempt->end_ns - attempt->start_ns), "ended", attempt->ended,
        "replicas", attempt->replicas, "scheduling_s", seconds_or_null(attempt->scheduling_s),
        "startup_s", seconds_or_null(attempt->startup_s), "end_reason", attempt->end_reason,
        "exit_code", attempt->exit_code < 0 ? json_null() : json_integer(attempt->exit_code));
}

static const struct replica *earliest_left(const struct summary *summary, const int *attempt_of)
{
    const struct replica *earliest = NULL;

    for (size_t i = 0; i < summary->replica_count; i++)
        if (!attempt_of[i] &&
            (!earliest || summary->replicas[i].sum.start_ns < earliest->sum.start_ns))
            earliest = &summary->replicas[i];
    return earliest;
}

/* Only pods that move in step are tried again together. Steps before them belong to their try. */
json_t *attempts_json(const struct summary *summary, int *attempt_of, int *stage_of)
{
    json_t *attempts = json_array();
    const struct replica *next = earliest_left(summary, attempt_of);
    int stage = 0, in_step_left = 0;

    for (size_t i = 0; i < summary->replica_count; i++)
        in_step_left += replica_is_in_step(&summary->replicas[i]);
    for (int number = 1; next; number++) {
        struct attempt attempt = {next->sum.start_ns, next->sum.start_ns, NAN, NAN, NAN,
                                  .exit_code = -1,    .ended = true};
        do {
            if (!attempt.replicas || !belongs(&attempt, next)) {
                attempt.created_s = moment_s(next, "created");
                stage++;
            }
            join(&attempt, summary, next);
            attempt_of[next - summary->replicas] = number;
            stage_of[next - summary->replicas] = stage;
            next = earliest_left(summary, attempt_of);
        } while (next &&
                 (belongs(&attempt, next) || !attempt.in_step || attempt.in_step == in_step_left));
        in_step_left -= attempt.in_step;
        json_array_append_new(attempts, attempt_json(&attempt, number));
    }
    return attempts;
}
