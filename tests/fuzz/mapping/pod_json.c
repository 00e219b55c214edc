/* Any bytes from the API server, as a row of pods and as a list, through to the table. */
#include <assert.h>
#include <string.h>

#include "exporter/base/json_split.h"
#include "exporter/base/text.h"
#include "mapping/label_keys.h"
#include "mapping/pod.h"
#include "mapping/pod_table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool is_clean(const char *text)
{
    char clean[NAME_SIZE];

    TEXT_COPY(clean, text);
    return strcmp(clean, text) == 0;
}

static int put_pod(void *table, const json_t *object)
{
    const struct pod_rules rules = {.kept_labels = (const char *const[]){"tier", NULL}};
    struct node_identity node;
    struct pod_identity pod;

    label_keys_read_node(NULL, object, &node);
    assert(is_clean(node.pool) && is_clean(node.accelerator));
    if (pod_from_json(object, &rules, &pod) < 0)
        return 0;
    assert(is_clean(pod.name) && is_clean(pod.run.name) && is_clean(pod.run.role));
    assert(is_clean(pod.run.id) && is_clean(pod.run.kind) && is_clean(pod.labels[0].value));
    assert(label_value_is_valid(pod.workload_class));
    assert(pod.gpus >= 0 && pod.run.replica_count >= 0 && pod.run.index >= -1);
    pod_table_put(table, &pod, 1);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(pod_table_free) struct pod_table *table = NULL;

    if (pod_table_new(2, &table) < 0)
        return 0;
    for (size_t depth = 0; depth <= 2; depth += 2) {
        struct json_split split = {.object_depth = depth, .on_object = put_pod, .context = table};
        json_split_feed(&split, (const char *)data, size);
        json_decref(json_split_frame(&split));
        json_split_done(&split);
    }
    return 0;
}
