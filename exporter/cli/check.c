/* Loads and attaches each probe for real, since nothing less says whether it will work. */
#include <jansson.h>
#include <sys/utsname.h>

#include "exporter/agent/recorder.h"
#include "exporter/base/clock.h"
#include "exporter/cli/commands.h"

#define NVML_PATIENCE_NS (20 * NS_PER_S)

enum { LARGE_HOST_CPUS = 256 };

struct findings {
    struct utsname system;
    struct cgroup_mounts mounts;
    struct error host_error, store_error, kubeconfig_error, export_error;
    const char *why_off[SIGNAL_COUNT];
    unsigned cpus;
    uint64_t memory, large_host_memory; /* 0 if nothing could be loaded */
    bool works;
};

static void ignore_notice(void *context, const struct cgroup_notice *notice)
{
    (void)context;
    (void)notice;
}

static uint64_t kernel_memory(struct probes *probes, const struct cgroup_notices *notices,
                              unsigned cpus)
{
    return probes_kernel_memory(probes, cpus) + cgroup_notices_kernel_memory(notices, cpus);
}

/* And on which the outcome rests. */
static int shown_signals(const struct settings *settings)
{
    return settings->syscalls ? SIGNAL_GPU : USUAL_SIGNALS;
}

static void try_probes(const struct settings *settings, struct probe_options *options,
                       struct probes **ret_probes, struct findings *found)
{
    AUTO(cgroup_notices_free) struct cgroup_notices *notices = NULL;
    struct error *error = &found->host_error;

    probe_options_from_settings(settings, found->mounts.root, options);
    bool host_works =
        cgroup_mounts_find(settings->cgroup_root, &found->mounts, error) == 0 &&
        probes_check_host(error) == 0 &&
        (cgroup_notices_start(options->root, ignore_notice, NULL, &notices, error) == 0 ||
         probes_kernel_is_too_old()) &&
        probes_start(options, ret_probes, error) == 0;
    found->works = host_works;
    if (host_works) {
        probes_start_gpus(*ret_probes, NVML_PATIENCE_NS);
        found->cpus = sysconf(_SC_NPROCESSORS_ONLN);
        found->memory = kernel_memory(*ret_probes, notices, found->cpus);
        found->large_host_memory = kernel_memory(*ret_probes, notices, LARGE_HOST_CPUS);
    }
    for (int i = 0; i < SIGNAL_COUNT; i++) {
        found->why_off[i] = host_works ? probes_why_off(*ret_probes)[i] : error->text;
        found->works &=
            !found->why_off[i] || !settings->signal_enabled[i] || i >= shown_signals(settings);
    }
}

/* What else would stop the agent at its start. Nothing is sent. */
static void try_inputs(const struct settings *settings, struct findings *found)
{
    AUTO(kube_config_free) struct kube_config *kube = NULL;
    struct otlp_config export = {0};

    if (settings->kubeconfig)
        found->works &=
            kube_config_load(settings->kubeconfig, &kube, &found->kubeconfig_error) == 0;
    found->works &= otlp_config_load(&export, &found->export_error) == 0;
    otlp_config_done(&export);
}

static const char *cgroup_layout(const struct cgroup_mounts *mounts)
{
    if (!mounts->root[0])
        return "none";
    return mounts->v1[V1_CPU][0] || mounts->v1[V1_MEMORY][0] ? "hybrid" : "v2";
}

static const char *text_or(const struct error *error, const char *otherwise)
{
    return error->text[0] ? error->text : otherwise;
}

static void print_text(const struct settings *settings, const struct findings *found)
{
    if (settings->config)
        printf("config   ok\n");
    if (settings->kubeconfig)
        printf("cluster  %s\n", text_or(&found->kubeconfig_error, "the kubeconfig is ok"));
    if (found->export_error.text[0])
        printf("export   %s\n", found->export_error.text);
    printf("kernel   %s (%s)\n", found->system.release, found->system.machine);
    if (found->mounts.root[0])
        printf("cgroups  %s, watching %s\n", cgroup_layout(&found->mounts), found->mounts.root);
    if (found->memory)
        printf("memory   %.1f MB in the kernel when every map is full (%.1f MB with %d CPUs)\n",
               (double)found->memory / 1e6, (double)found->large_host_memory / 1e6,
               LARGE_HOST_CPUS);
    if (settings->store)
        printf("store    %s\n", text_or(&found->store_error, "ok"));
    for (int i = 0; i < shown_signals(settings); i++) {
        const char *why = found->why_off[i];
        if (why && why != found->host_error.text)
            printf("%-9soff: %s\n", signal_name(i), why);
        else
            printf("%-9s%s\n", signal_name(i), why ? "off" : "ok");
    }
    if (!found->host_error.text[0])
        printf("gpu      %s%s\n", found->why_off[SIGNAL_GPU] ? "not measured: " : "ok",
               found->why_off[SIGNAL_GPU] ?: "");
    if (found->host_error.text[0])
        printf("\nNo signal can work: %s\n", found->host_error.text);
    if (found->host_error.text[0] && settings->config)
        printf("The config file is good. Add --config-only to check nothing else.\n");
}

static json_t *why_json(const char *why)
{
    return json_pack("{sb ss?}", "ok", !why, "why", why);
}

/* `error` may be NULL. */
static json_t *outcome_json(const struct error *error)
{
    return why_json(error ? text_or(error, NULL) : NULL);
}

static void dump(const json_t *all)
{
    json_dumpf(all, stdout, JSON_INDENT(2));
    putchar('\n');
}

static void print_json(const struct settings *settings, const struct findings *found)
{
    json_t *signals = json_object();

    for (int i = 0; i < shown_signals(settings); i++)
        json_object_set_new(signals, signal_name(i), why_json(found->why_off[i]));
    json_auto_t *all = json_pack("{si sb ss ss ss ss so}", "schema", 1, "ok", found->works,
                                 "kernel", found->system.release, "arch", found->system.machine,
                                 "cgroups", cgroup_layout(&found->mounts), "cgroup_root",
                                 found->mounts.root, "signals", signals);
    if (settings->config)
        json_object_set_new(all, "config", outcome_json(NULL));
    if (settings->kubeconfig)
        json_object_set_new(all, "kubeconfig", outcome_json(&found->kubeconfig_error));
    if (settings->store)
        json_object_set_new(all, "store", outcome_json(&found->store_error));
    if (found->memory)
        json_object_set_new(all, "kernel_memory",
                            json_pack("{si sI sI}", "cpus", found->cpus, "bytes",
                                      (json_int_t)found->memory, "bytes_with_256_cpus",
                                      (json_int_t)found->large_host_memory));
    json_object_set_new(all, "gpu", why_json(found->why_off[SIGNAL_GPU]));
    json_object_set_new(all, "export", outcome_json(&found->export_error));
    dump(all);
}

/* A bad file has stopped the command before this. Files that it names may be on other machines. */
static int check_config_only(const struct settings *settings)
{
    if (!settings->config) {
        log_error("--config-only needs --config FILE");
        return EXIT_USAGE;
    }
    json_auto_t *all =
        json_pack("{si sb so}", "schema", 1, "ok", true, "config", outcome_json(NULL));
    if (settings->format == FORMAT_JSON)
        dump(all);
    else
        printf("config   ok\n");
    return EXIT_DONE;
}

int command_check(const struct settings *settings)
{
    struct findings found = {0};
    struct probe_options options;
    AUTO(probes_free) struct probes *probes = NULL;
    AUTO(store_free) struct store *store = NULL;

    if (settings->config_only)
        return check_config_only(settings);
    uname(&found.system);
    try_probes(settings, &options, &probes, &found);
    try_inputs(settings, &found);
    if (settings->store)
        found.works &= store_open(settings->store, 0, &store, &found.store_error) == 0;
    (settings->format == FORMAT_JSON ? print_json : print_text)(settings, &found);
    return found.works ? EXIT_DONE : EXIT_FAILED;
}
