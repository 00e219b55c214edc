/* What a real kubelet made, from cgroup paths and API objects through to container names. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "exporter/base/file.h"
#include "exporter/base/json_split.h"
#include "mapping/cgroup_path.h"
#include "mapping/pod.h"
#include "mapping/pod_table.h"

#define DATA "tests/data/kubernetes/"

static int put_pod(void *table, const json_t *object)
{
    const json_t *inner = json_object_get(object, "object");
    struct pod_identity pod;

    if (pod_from_json(inner ? inner : object, NULL, &pod) == 0)
        pod_table_put(table, &pod, 1);
    return 0;
}

static struct pod_table *load(const char *path, size_t depth)
{
    AUTO(free) char *text = NULL;
    struct pod_table *table = NULL;
    size_t size = 0;

    assert_int_equal(file_read(path, 1 << 20, &text, &size), 0);
    assert_int_equal(pod_table_new(16, &table), 0);
    struct json_split split = {.object_depth = depth, .on_object = put_pod, .context = table};
    assert_int_equal(json_split_feed(&split, text, size), 0);
    json_split_done(&split);
    return table;
}

static const char *container_name(const struct pod_identity *pod, const char *id)
{
    for (size_t i = 0; i < pod->container_count; i++)
        if (strcmp(pod->containers[i].id, id) == 0)
            return pod->containers[i].name;
    return NULL;
}

/* Lists "POD/CONTAINER " for each cgroup with a named container. Only pause has no name. */
static const char *resolve(const char *cgroups, const struct pod_table *table)
{
    static char names[1024];
    AUTO(fclose) FILE *file = fopen(cgroups, "r");
    char line[512];
    int used = 0;

    while (fgets(line, sizeof(line), file)) {
        struct cgroup_place place;
        bool works = strstr(line, " sleep"), pauses = strstr(line, " pause");
        line[strcspn(line, " \n")] = '\0';
        if (!cgroup_path_parse(line, &place))
            continue;
        const struct pod_identity *pod = pod_table_find(table, place.pod_uid);
        assert_non_null(pod);
        const char *name = container_name(pod, place.container_id);
        assert_int_equal(place.container_id[0] != '\0', works || pauses);
        assert_int_equal(name != NULL, works);
        if (name)
            used += snprintf(names + used, sizeof(names) - used, "%s/%s ", pod->name, name);
    }
    return names;
}

/* The expected names are those of the kubelet's own log files. */
static void the_systemd_node_resolves_from_its_list_and_from_its_watch(void **state)
{
    (void)state;
    AUTO(pod_table_free) struct pod_table *listed = load(DATA "pods-systemd.json", 2);
    AUTO(pod_table_free) struct pod_table *watched = load(DATA "watch-systemd.jsonl", 0);
    const char *expected = "restarted/app static-vm1/app agent-phqz7/netadmin agent-phqz7/agent "
                           "agent-phqz7/netadmin-seccomp burstable/app guaranteed/app ";

    assert_string_equal(resolve(DATA "cgroups-systemd.txt", listed), expected);
    assert_string_equal(resolve(DATA "cgroups-systemd.txt", watched), expected);
}

static void the_cgroupfs_node_resolves(void **state)
{
    (void)state;
    AUTO(pod_table_free) struct pod_table *table = load(DATA "pods-cgroupfs.json", 2);

    assert_string_equal(resolve(DATA "cgroups-cgroupfs.txt", table),
                        "agent-4m4cc/netadmin agent-4m4cc/netadmin-seccomp agent-4m4cc/agent "
                        "burstable/app guaranteed/app ");
}

static void a_restarted_pod_has_both_its_ids_and_has_not_ended(void **state)
{
    (void)state;
    AUTO(pod_table_free) struct pod_table *table = load(DATA "watch-systemd.jsonl", 0);
    const struct pod_identity *pod = pod_table_find(table, "025cbfa0-54d0-41ea-b803-b576158e3cdd");

    assert_int_equal(pod->container_count, 2);
    assert_int_equal(pod->restarts, 1);
    assert_int_equal(pod->exit_code, -1);
    assert_false(pod->ended);
    assert_string_equal(pod->end_reason, "");
    assert_in_range(pod->scheduled_ns, pod->created_ns, pod->started_ns - 1);
    assert_string_equal(pod->workload_class, "other");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_systemd_node_resolves_from_its_list_and_from_its_watch),
        cmocka_unit_test(the_cgroupfs_node_resolves),
        cmocka_unit_test(a_restarted_pod_has_both_its_ids_and_has_not_ended),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
