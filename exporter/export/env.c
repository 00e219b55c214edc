#include "exporter/export/env.h"

#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/base/text.h"
#include "exporter/export/env_target.h"
#include "exporter/export/env_value.h"

static void load_log_level(struct otlp_config *config)
{
    static const char *const names[] = {"fatal", "error", "warn",  "warning",
                                        "info",  "debug", "trace", NULL};
    static const enum log_level levels[] = {LOG_LEVEL_ERROR, LOG_LEVEL_ERROR, LOG_LEVEL_WARN,
                                            LOG_LEVEL_WARN,  LOG_LEVEL_INFO,  LOG_LEVEL_DEBUG,
                                            LOG_LEVEL_DEBUG};
    int choice = env_choice("OTEL_LOG_LEVEL", names, -1);

    config->has_log_level = choice >= 0;
    config->log_level = choice >= 0 ? levels[choice] : LOG_LEVEL_INFO;
}

static void load_resource(struct otlp_config *config)
{
    struct arena *arena = &config->arena;
    const char *service = env_text("OTEL_SERVICE_NAME") ?: "";
    struct env_pair *pairs = NULL;
    size_t count = 0;
    size_t bad = env_parse_pairs(arena, env_text("OTEL_RESOURCE_ATTRIBUTES") ?: "", &pairs, &count);

    if (bad)
        log_warn("OTEL_RESOURCE_ATTRIBUTES is ignored because of entry %zu: give up to %d as "
                 "key=value,key=value, with %% as %%25",
                 bad, ENV_MAX_PAIRS);
    for (size_t i = 0; i < count; i++)
        attrs_set_string(arena, &config->resource, pairs[i].key, pairs[i].value);
    attrs_set_string(arena, &config->resource, "service.name",
                     env_trimmed(arena, service, strlen(service)));
}

static void load_span_options(struct otlp_config *config)
{
    uint64_t attrs = env_number("OTEL_ATTRIBUTE_COUNT_LIMIT", 0, 128);
    uint64_t length = env_number("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", 0, UINT64_MAX);
    struct otlp_span_limits *limits = &config->span_limits;

    limits->attrs = env_number("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", 0, attrs);
    limits->event_attrs = env_number("OTEL_EVENT_ATTRIBUTE_COUNT_LIMIT", 0, attrs);
    limits->link_attrs = env_number("OTEL_LINK_ATTRIBUTE_COUNT_LIMIT", 0, attrs);
    limits->events = env_number("OTEL_SPAN_EVENT_COUNT_LIMIT", 0, 128);
    limits->links = env_number("OTEL_SPAN_LINK_COUNT_LIMIT", 0, 128);
    limits->value_length = env_number("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", 0, length);
    config->span_delay_ns = env_number("OTEL_BSP_SCHEDULE_DELAY", 0, 5000) * NS_PER_MS;
    config->max_queued_spans = env_number("OTEL_BSP_MAX_QUEUE_SIZE", 1, 2048);
    config->max_batch_spans = env_number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 1, 512);
    if (config->max_batch_spans > config->max_queued_spans)
        config->max_batch_spans = config->max_queued_spans;
}

static void load_metric_options(struct otlp_config *config)
{
    struct otlp_metric_options *options = &config->metric_options;

    config->metric_interval_ns = env_number("OTEL_METRIC_EXPORT_INTERVAL", 1, 60000) * NS_PER_MS;
    options->delta = env_choice("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE",
                                ENV_CHOICES("cumulative", "delta", "lowmemory"), 0) > 0;
    options->exponential = env_choice(
        "OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION",
        ENV_CHOICES("explicit_bucket_histogram", "base2_exponential_bucket_histogram"), 0);
    options->exemplars = env_choice("OTEL_METRICS_EXEMPLAR_FILTER",
                                    ENV_CHOICES("always_off", "trace_based", "always_on"), 1) > 0;
}

/* Reads a list such as "otlp,console". Returns whether it asks for OTLP. */
static bool load_exporters(struct arena *arena, const char *name, struct otlp_target *target)
{
    bool otlp = false, known = false;

    for (const char *at = env_text(name); at && *at; at += strspn(at, ",")) {
        size_t size = strcspn(at, ",");
        const char *word = env_trimmed(arena, at, size) ?: "";
        if (strcasecmp(word, "otlp") == 0)
            known = otlp = true;
        else if (strcasecmp(word, "console") == 0)
            known = target->console = true;
        else if (strcasecmp(word, "none") == 0)
            known = true;
        else
            log_warn("%s: \"%.40s\" is ignored: give otlp, console or none", name, word);
        at += size;
    }
    return otlp || !known;
}

static int load_signal(struct otlp_config *config, enum otlp_signal signal, struct error *error)
{
    const char *name = signal == OTLP_TRACES ? "OTEL_TRACES_EXPORTER" : "OTEL_METRICS_EXPORTER";
    struct otlp_target *target = &config->targets[signal];

    if (!load_exporters(&config->arena, name, target))
        return 0;
    int result = env_load_target(&config->arena, signal, target, error);
    if (result == 0 && !target->url && env_text(name))
        log_warn("%s is set, but nothing is sent without OTEL_EXPORTER_OTLP_ENDPOINT", name);
    return result;
}

static bool is_among(const char *text, const char *const *choices)
{
    while (*choices && strcmp(text, *choices) != 0)
        choices++;
    return *choices;
}

/* Other OTEL_* variables are for logs or for a language's SDK, and so for the workload. */
static bool is_unsupported(const char *name)
{
    if (!text_starts_with(name, "OTEL_EXPORTER_OTLP_"))
        return is_among(name, ENV_CHOICES("OTEL_TRACES_SAMPLER", "OTEL_TRACES_SAMPLER_ARG",
                                          "OTEL_PROPAGATORS", "OTEL_CONFIG_FILE",
                                          "OTEL_EXPERIMENTAL_CONFIG_FILE", "OTEL_ENTITIES"));
    name += strlen("OTEL_EXPORTER_OTLP_");
    if (text_starts_with(name, "LOGS_") ||
        is_among(name, ENV_CHOICES("METRICS_TEMPORALITY_PREFERENCE",
                                   "METRICS_DEFAULT_HISTOGRAM_AGGREGATION")))
        return false;
    if (text_starts_with(name, "TRACES_") || text_starts_with(name, "METRICS_"))
        name = strchr(name, '_') + 1;
    return !is_among(name,
                     ENV_CHOICES("ENDPOINT", "PROTOCOL", "HEADERS", "COMPRESSION", "TIMEOUT",
                                 "INSECURE", "CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"));
}

static void warn_of_unsupported(void)
{
    for (char **entry = environ; entry && *entry; entry++) {
        char name[128];
        snprintf(name, sizeof(name), "%.*s", (int)strcspn(*entry, "="), *entry);
        if (is_unsupported(name) && env_text(name))
            log_warn("%s is not supported, and is ignored", name);
    }
}

int otlp_config_load(struct otlp_config *config, struct error *error)
{
    int result = 0;

    *config = (struct otlp_config){0};
    load_log_level(config);
    load_resource(config);
    load_span_options(config);
    load_metric_options(config);
    if (!env_flag("OTEL_SDK_DISABLED")) {
        warn_of_unsupported();
        result =
            load_signal(config, OTLP_TRACES, error) ?: load_signal(config, OTLP_METRICS, error);
    }
    return config->arena.failed ? error_no_memory(error) : result;
}

void otlp_config_done(struct otlp_config *config)
{
    arena_done(&config->arena);
    *config = (struct otlp_config){0};
}
