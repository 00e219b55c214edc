#include <math.h>

#include "exporter/balance/action_log.h"
#include "tests/unit/base/harness.h"

#define LONG_NAME "a-name-that-is-as-long-as-a-class-or-a-namespace-can-be-63-bytes"

struct written {
    size_t spans, bytes, actions;
    double restrained_s;
    uint64_t last_ns;
};

static void write_span(struct action_log *log, const struct action_subject *subject,
                       uint64_t now_ns, struct written *written)
{
    static const char *const resource[] = {"service.instance.id", "host.name",  "k8s.node.name",
                                           "k8s.cluster.name",    "os.version", "service.version"};
    AUTO_ARENA arena = {0};
    struct span span = {0};

    for (size_t i = 0; i < ARRAY_SIZE(resource); i++)
        attrs_set_string(&arena, &span.resource, resource[i], LONG_NAME);
    action_log_to_span(log, subject, now_ns, 0, &arena, &span);
    assert_true(span.start_ns >= written->last_ns && span.end_ns >= span.start_ns);
    written->last_ns = span.end_ns;
    written->spans++;
    written->bytes += span_size(&span);
    written->actions += span.event_count + span.dropped_events;
    written->restrained_s += attrs_number(&span.attrs, "runprobe.balance.restrained_s", 0);
}

/* Restrained for the first half of every minute, for a month. */
static struct written flap(int replicas)
{
    enum { HALF_MINUTES = 30 * 24 * 120 };
    static struct pod_identity pod = {.uid = "3f2b1c9e-0000-4000-8000-123456789abc",
                                      .name = LONG_NAME,
                                      .namespace = "research",
                                      .run.id = "0123456789abcdef0123456789abcdef"};
    const struct action_subject subject = {&pod, LONG_NAME, 60 * NS_PER_S, true, 0.1, 4};
    struct action_log log = {0};
    struct written written = {0};
    uint64_t now_ns = 0;

    pod.run.replica_count = replicas;
    for (int i = 0; i < HALF_MINUTES; i++) {
        struct restraint restraint = {.active = i % 2 == 0};

        now_ns += 30 * NS_PER_S;
        action_log_add(&log, &(struct action){i % 2 ? ACTION_RELEASE : ACTION_RESTRAIN, now_ns,
                                              STEP_QUOTA, LONG_NAME, 0.5, NS_PER_MS, 1ULL << 40});
        action_log_set_restraint(&log, &restraint, now_ns);
        for (int resource = 0; resource < RATIONS; resource++)
            action_log_set_ration(&log, resource, restraint.active, now_ns);
        if (action_log_is_due(&log, &subject, now_ns) || i == HALF_MINUTES - 1)
            write_span(&log, &subject, now_ns, &written);
    }
    assert_int_equal(written.actions, HALF_MINUTES);
    assert_true(fabs(written.restrained_s - 15.0 * HALF_MINUTES) < 0.001);
    return written;
}

TEST(a_month_of_actions_is_counted_in_full_and_fits_the_trace)
{
    for (int replicas = 1; replicas <= 1024; replicas *= 4)
        assert_true(flap(replicas).bytes * replicas <= ACTION_TRACE_BYTES);
    assert_true(flap(1).spans > 128);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_month_of_actions_is_counted_in_full_and_fits_the_trace),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
