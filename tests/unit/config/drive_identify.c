/*
 * drive_identify [AGENT_FLAGS]: prints what the settings hold as one line of JSON, and then one for
 * each Pod or Node object on standard input.
 */
#include <string.h>

#include "exporter/config/load.h"
#include "mapping/kube_config.h"
#include "mapping/label_keys.h"
#include "mapping/platform_rules.h"
#include "mapping/pod.h"
#include "mapping/pod_fields.h"

static void print(json_t *value)
{
    json_dumpf(value, stdout, 0);
    putchar('\n');
    json_decref(value);
}

static json_t *list_of(const char *const *items)
{
    json_t *list = json_array();

    for (; items && *items; items++)
        json_array_append_new(list, json_string(*items));
    return list;
}

static json_t *describe_settings(const struct settings *settings, const struct kube_config *kube)
{
    const struct platform_rules *rules = settings->platforms ?: &built_in_platforms;
    json_t *platforms = json_array();

    for (size_t i = 0; i < rules->count; i++)
        if (!rules->rows[i].off)
            json_array_append_new(platforms, json_string(rules->rows[i].platform));
    return json_pack("{so so so ss? sI sI sb so?}", "platforms", platforms, "namespaces",
                     list_of(settings->namespaces), "headers", list_of(settings->headers),
                     "cluster_name", settings->cluster_name, "window_ns",
                     (json_int_t)settings->window_ns, "series", (json_int_t)settings->max_series,
                     "dns", settings->signal_enabled[SIGNAL_DNS], "kubeconfig",
                     kube ? json_pack("{ss ss? ss? ss?}", "server", kube->server, "ca", kube->ca,
                                      "certificate", kube->certificate, "key", kube->key)
                          : NULL);
}

static json_t *describe_object(const struct settings *settings, const json_t *object)
{
    const struct pod_rules rules = {settings->platforms, settings->labels, settings->namespaces,
                                    NULL};
    struct node_identity node;
    struct pod_identity pod;
    const struct run_identity *run = &pod.run;

    if (strcmp(FIELD_TEXT(object, "kind"), "Node") == 0) {
        label_keys_read_node(settings->labels, object, &node);
        return json_pack("{ss ss}", "pool", node.pool, "accelerator", node.accelerator);
    }
    if (pod_from_json(object, &rules, &pod) < 0)
        return json_object();
    return json_pack("{ss ss ss ss ss ss ss si si ss so*}", "id", run->id, "platform",
                     run->platform, "name", run->name, "project", run->project, "owner", run->owner,
                     "kind", run->kind, "role", run->role, "index", run->index, "replicas",
                     run->replica_count, "class", pod.workload_class, "apart",
                     run->is_apart ? json_true() : NULL);
}

int main(int argc, char **argv)
{
    __attribute__((cleanup(settings_done))) struct settings settings;
    AUTO(kube_config_free) struct kube_config *kube = NULL;
    struct error error;

    if (settings_load(COMMAND_AGENT, argc, argv, &settings, &error) < 0 ||
        (settings.kubeconfig && kube_config_load(settings.kubeconfig, &kube, &error) < 0)) {
        fprintf(stderr, "%s\n", error.text);
        return 1;
    }
    print(describe_settings(&settings, kube));
    for (json_t *object; (object = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL));) {
        print(describe_object(&settings, object));
        json_decref(object);
    }
    return 0;
}
