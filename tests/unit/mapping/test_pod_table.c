#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "exporter/base/clock.h"
#include "exporter/base/text.h"
#include "mapping/pod_table.h"

static struct pod_identity pod_named(const char *uid)
{
    struct pod_identity pod = {.exit_code = -1};

    TEXT_COPY(pod.uid, uid);
    TEXT_COPY(pod.cgroup_uid, uid);
    return pod;
}

static struct pod_table *table_of(size_t max_pods)
{
    struct pod_table *table = NULL;

    assert_int_equal(pod_table_new(max_pods, &table), 0);
    return table;
}

static void put(struct pod_table *table, const char *uid, uint64_t finished_ns)
{
    struct pod_identity pod = pod_named(uid);

    pod.ended = finished_ns > 0;
    pod.finished_ns = finished_ns;
    TEXT_COPY(pod.end_reason, pod.ended ? "OOMKilled" : "");
    pod_table_put(table, &pod, 100);
}

static void delete_pod(struct pod_table *table, const char *uid, uint64_t now_ns)
{
    struct pod_identity pod = pod_named(uid);

    pod_table_delete(table, &pod, now_ns);
}

static void a_pod_stays_in_its_first_run(void **state)
{
    (void)state;
    AUTO(pod_table_free) struct pod_table *table = table_of(1);
    struct pod_identity pod = pod_named("a");
    const char *ids[] = {"", "first", "", "second"};

    for (size_t i = 0; i < ARRAY_SIZE(ids); i++) {
        TEXT_COPY(pod.run.id, ids[i]);
        pod_table_put(table, &pod, 100);
        assert_string_equal(pod_table_find(table, "a")->run.id, i ? "first" : "");
    }
}

static void restarts_keep_the_newest_ids_and_the_first_start(void **state)
{
    (void)state;
    AUTO(pod_table_free) struct pod_table *table = table_of(1);
    struct pod_identity pod = pod_named("a");

    pod.container_count = 1;
    for (int i = 1; i <= 40; i++) {
        snprintf(pod.containers[0].id, CONTAINER_ID_SIZE, "%d", i);
        pod.started_ns = i;
        pod_table_put(table, &pod, 100);
        pod_table_put(table, &pod, 100);
    }
    const struct pod_identity *found = pod_table_find(table, "a");
    assert_int_equal(found->container_count, POD_MAX_CONTAINERS);
    assert_string_equal(found->containers[0].id, "40");
    assert_string_equal(found->containers[POD_MAX_CONTAINERS - 1].id, "9");
    assert_int_equal(found->started_ns, 1);
}

static void deleted_pods_keep_their_reason_and_stay_five_minutes(void **state)
{
    (void)state;
    AUTO(pod_table_free) struct pod_table *table = table_of(9);

    put(table, "killed", 50);
    put(table, "done", 50);
    delete_pod(table, "killed", NS_PER_S);
    delete_pod(table, "never seen", NS_PER_S);
    pod_table_expire(table, 301 * NS_PER_S - 1);
    assert_string_equal(pod_table_find(table, "killed")->end_reason, "OOMKilled");
    assert_int_equal(pod_table_find(table, "killed")->finished_ns, 50);
    assert_string_equal(pod_table_find(table, "never seen")->end_reason, "Deleted");
    assert_int_equal(pod_table_find(table, "never seen")->finished_ns, NS_PER_S);
    pod_table_expire(table, 301 * NS_PER_S);
    assert_null(pod_table_find(table, "killed"));
    assert_non_null(pod_table_find(table, "done"));
}

static void a_clock_that_steps_back_delays_expiry_by_five_minutes_at_most(void **state)
{
    (void)state;
    AUTO(pod_table_free) struct pod_table *table = table_of(9);

    delete_pod(table, "a", 90000 * NS_PER_S);
    pod_table_expire(table, NS_PER_S);
    assert_non_null(pod_table_find(table, "a"));
    pod_table_expire(table, 301 * NS_PER_S);
    assert_null(pod_table_find(table, "a"));
}

static void a_full_table_evicts_the_longest_ended_and_never_the_living(void **state)
{
    (void)state;
    AUTO(pod_table_free) struct pod_table *table = table_of(3);
    struct pod_table_stats stats;

    put(table, "live", 0);
    put(table, "recent", 30);
    put(table, "old", 20);
    put(table, "ancient", 10);
    assert_null(pod_table_find(table, "ancient"));
    put(table, "second", 0);
    assert_null(pod_table_find(table, "old"));
    assert_non_null(pod_table_find(table, "recent"));
    put(table, "third", 0);
    put(table, "fourth", 0);
    assert_non_null(pod_table_find(table, "live"));
    pod_table_stats(table, &stats);
    assert_int_equal(stats.pods, 3);
    assert_int_equal(stats.evicted, 2);
    assert_int_equal(stats.dropped, 2);
}

static void only_a_whole_list_ends_the_pods_that_it_lacks(void **state)
{
    (void)state;
    AUTO(pod_table_free) struct pod_table *table = table_of(9);

    pod_table_begin_list(table);
    put(table, "gone", 0);
    pod_table_begin_list(table);
    put(table, "here", 0);
    assert_false(pod_table_find(table, "gone")->ended);
    pod_table_end_list(table, 200);
    assert_true(pod_table_find(table, "gone")->ended);
    assert_false(pod_table_find(table, "here")->ended);
    put(table, "gone", 0);
    pod_table_expire(table, 900 * NS_PER_S);
    assert_false(pod_table_find(table, "gone")->ended);
}

static void a_static_pod_outlives_its_old_mirror(void **state)
{
    (void)state;
    AUTO(pod_table_free) struct pod_table *table = table_of(9);
    struct pod_identity old = pod_named("hash"), new = pod_named("hash");

    TEXT_COPY(new.uid, "new");
    pod_table_put(table, &old, 1);
    pod_table_put(table, &new, 2);
    pod_table_delete(table, &old, 3);
    assert_string_equal(pod_table_find(table, "hash")->uid, "new");
    assert_false(pod_table_find(table, "hash")->ended);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pod_stays_in_its_first_run),
        cmocka_unit_test(restarts_keep_the_newest_ids_and_the_first_start),
        cmocka_unit_test(deleted_pods_keep_their_reason_and_stay_five_minutes),
        cmocka_unit_test(a_clock_that_steps_back_delays_expiry_by_five_minutes_at_most),
        cmocka_unit_test(a_full_table_evicts_the_longest_ended_and_never_the_living),
        cmocka_unit_test(only_a_whole_list_ends_the_pods_that_it_lacks),
        cmocka_unit_test(a_static_pod_outlives_its_old_mirror),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
