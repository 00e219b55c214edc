/* Each line of the input is one variable's value. Those that name files are left out. */
#include <assert.h>
#include <string.h>

#include "exporter/export/env.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *const names[] = {
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "OTEL_EXPORTER_OTLP_PROTOCOL",
    "OTEL_EXPORTER_OTLP_HEADERS",
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
    "OTEL_EXPORTER_OTLP_TRACES_TIMEOUT",
    "OTEL_EXPORTER_OTLP_INSECURE",
    "OTEL_RESOURCE_ATTRIBUTES",
    "OTEL_SERVICE_NAME",
    "OTEL_TRACES_EXPORTER",
    "OTEL_BSP_MAX_QUEUE_SIZE",
    "OTEL_LOG_LEVEL",
};

static void check_target(const struct otlp_target *target)
{
    assert(!target->url || (target->host[0] && target->port[0]));
    for (size_t i = 0; i < target->header_count; i++)
        assert(!strpbrk(target->headers[i].name, ": \r\n") &&
               !strpbrk(target->headers[i].value, "\r\n"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(free) char *text = strndup((const char *)data, size);
    /* Not setenv(), which keeps every value for ever. */
    char *entries[ARRAY_SIZE(names) + 1] = {0}, *rest = text, **before = environ;
    struct otlp_config config;

    log_set_level(LOG_LEVEL_ERROR);
    for (size_t i = 0; i < ARRAY_SIZE(names) && rest; i++)
        if (asprintf(&entries[i], "%s=%s", names[i], strsep(&rest, "\n")) < 0)
            abort();
    environ = entries;
    if (otlp_config_load(&config, NULL) == 0)
        for (int signal = 0; signal < OTLP_SIGNAL_COUNT; signal++)
            check_target(&config.targets[signal]);
    environ = before;
    otlp_config_done(&config);
    for (size_t i = 0; entries[i]; i++)
        free(entries[i]);
    return 0;
}
