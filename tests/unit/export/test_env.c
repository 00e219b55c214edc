#include "exporter/export/env.h"

#include "exporter/base/clock.h"
#include "tests/unit/base/harness.h"

#define OTLP "OTEL_EXPORTER_OTLP_"
#define ENDPOINT OTLP "ENDPOINT=http://collector:4318"
#define LOAD(...) load((const char *const[]){__VA_ARGS__, NULL})

static struct otlp_config config;
static const struct otlp_target *const traces = &config.targets[OTLP_TRACES];
static const struct otlp_target *const metrics = &config.targets[OTLP_METRICS];
static struct error error;
static const char *warnings;

/* From nothing but these NAME=VALUE entries. */
static int load(const char *const *entries)
{
    int saved_fd = capture_stderr();

    otlp_config_done(&config);
    clearenv();
    for (; *entries; entries++)
        putenv((char *)*entries);
    int result = otlp_config_load(&config, &error);
    warnings = captured_stderr(saved_fd);
    return result;
}

TEST(by_default_nothing_is_sent)
{
    assert_int_equal(LOAD(OTLP "ENDPOINT=", "OTEL_LOG_LEVEL= "), 0);
    assert_false(traces->url || metrics->url || traces->console || config.has_log_level);
    assert_int_equal(config.metric_interval_ns, 60 * NS_PER_S);
    assert_int_equal(config.span_limits.event_attrs, 128);
    assert_string_equal(warnings, "");
}

TEST(only_the_general_endpoint_gets_a_path)
{
    assert_int_equal(LOAD(OTLP "ENDPOINT= https://a/base?k=v\r\n"), 0);
    assert_string_equal(traces->url, "https://a/base/v1/traces?k=v");
    assert_string_equal(traces->port, "443");
    assert_int_equal(LOAD(OTLP "ENDPOINT=http://[::1]:1/a%20b/", OTLP "TRACES_ENDPOINT=http://b"),
                     0);
    assert_string_equal(metrics->url, "http://[::1]:1/a%20b/v1/metrics");
    assert_string_equal(traces->url, "http://b/");
    assert_int_equal(LOAD(OTLP "METRICS_ENDPOINT=http://b/api/v1/otlp/v1/metrics"), 0);
    assert_string_equal(metrics->url, "http://b/api/v1/otlp/v1/metrics");
    assert_null(traces->url);
}

TEST(grpc_uses_tls_unless_told_otherwise)
{
    assert_int_equal(
        LOAD(OTLP "PROTOCOL=GRPC", OTLP "ENDPOINT=a:4317", OTLP "METRICS_INSECURE=True"), 0);
    assert_true(traces->protocol == OTLP_GRPC && traces->secure && !metrics->secure);
    assert_string_equal(traces->host, "a");
    assert_string_equal(traces->port, "4317");
    assert_int_equal(LOAD(OTLP "PROTOCOL=grpc", OTLP "ENDPOINT=https://a", OTLP "INSECURE=true"),
                     0);
    assert_true(traces->secure);
    assert_int_equal(LOAD(OTLP "PROTOCOL=grpc", OTLP "ENDPOINT=dns:///a:1", OTLP "INSECURE=1"), 0);
    assert_true(traces->secure);
    assert_contains(warnings, OTLP "INSECURE=1 is ignored");
}

TEST(what_cannot_work_fails_and_names_its_variable_but_no_secret)
{
    static const char *const cases[] = {
        OTLP "TRACES_ENDPOINT=collector:4318",
        OTLP "TRACES_ENDPOINT=ftp://user:s3cret@a",
        OTLP "TRACES_ENDPOINT=http://user:s3cret@a:99999",
        OTLP "TRACES_ENDPOINT=http:///a",
        OTLP "TRACES_ENDPOINT=http://user:s3cret@fd00::5",
        OTLP "METRICS_ENDPOINT=http://a b",
        OTLP "METRICS_ENDPOINT=http://a/v1/metrics",
        OTLP "HEADERS=Bearer s3cret",
        OTLP "HEADERS=a=b,Bearer s3cret==",
        OTLP "HEADERS=a=s3cret%0d%0aHost: b",
        OTLP "HEADERS=a=s3cret%",
        OTLP "HEADERS=Content-Length=1",
        OTLP "CERTIFICATE=missing.pem",
        OTLP "METRICS_CLIENT_KEY=----- s3cret",
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(free) char *name = strndup(cases[i], strcspn(cases[i], "="));
        assert_true(LOAD(ENDPOINT, OTLP "METRICS_PROTOCOL=grpc", cases[i]) < 0);
        assert_contains(error.text, name);
        assert_null(strstr(error.text, "s3cret"));
    }
}

TEST(a_signals_own_setting_wins_unless_it_is_bad)
{
    assert_int_equal(LOAD(ENDPOINT, OTLP "COMPRESSION=gzip", OTLP "TRACES_COMPRESSION=none",
                          OTLP "METRICS_COMPRESSION=zstd", OTLP "TIMEOUT=7",
                          OTLP "TRACES_TIMEOUT=0", OTLP "METRICS_TIMEOUT=-1",
                          OTLP "HEADERS=a=1,b=2",
                          OTLP "TRACES_HEADERS=C=x==", "OTEL_BSP_EXPORT_TIMEOUT=9"),
                     0);
    assert_true(!traces->gzip && metrics->gzip);
    assert_true(traces->timeout_ms == 9 && metrics->timeout_ms == 7);
    assert_true(traces->header_count == 1 && metrics->header_count == 2);
    assert_string_equal(traces->headers[0].name, "c");
    assert_string_equal(traces->headers[0].value, "x==");
    assert_contains(warnings, "METRICS_COMPRESSION=zstd is ignored: give one of none, gzip");
}

TEST(a_bad_number_is_ignored_with_a_warning)
{
    static const char *const cases[] = {
        "OTEL_METRIC_EXPORT_INTERVAL=0", "OTEL_METRIC_EXPORT_INTERVAL=5s",
        "OTEL_METRIC_EXPORT_INTERVAL=-5", "OTEL_METRIC_EXPORT_INTERVAL=99999999999999999999"};

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(LOAD(cases[i]), 0);
        assert_int_equal(config.metric_interval_ns, 60 * NS_PER_S);
        assert_contains(warnings, cases[i]);
    }
    assert_int_equal(LOAD("OTEL_METRIC_EXPORT_INTERVAL=250", "OTEL_LOG_LEVEL=DEBUG"), 0);
    assert_int_equal(config.metric_interval_ns, 250 * NS_PER_MS);
    assert_true(config.has_log_level && config.log_level == LOG_LEVEL_DEBUG);
}

TEST(one_bad_entry_voids_the_resource)
{
    assert_int_equal(
        LOAD("OTEL_RESOURCE_ATTRIBUTES=service.name=a, team = m%2Cl,", "OTEL_SERVICE_NAME=b"), 0);
    assert_string_equal(attrs_string(&config.resource, "service.name"), "b");
    assert_string_equal(attrs_string(&config.resource, "team"), "m,l");
    assert_int_equal(LOAD("OTEL_RESOURCE_ATTRIBUTES=a=1,b=%zz"), 0);
    assert_int_equal(config.resource.count, 0);
    assert_contains(warnings, "entry 2");
}

TEST(exporters_can_be_chosen_or_disabled)
{
    assert_int_equal(LOAD(ENDPOINT, "OTEL_SDK_DISABLED=TRUE"), 0);
    assert_false(traces->url || metrics->url);
    assert_int_equal(
        LOAD(ENDPOINT, "OTEL_TRACES_EXPORTER=console, otlp", "OTEL_METRICS_EXPORTER=none"), 0);
    assert_true(traces->url && traces->console && !metrics->url);
    assert_int_equal(LOAD(ENDPOINT, "OTEL_TRACES_EXPORTER=zipkin"), 0);
    assert_non_null(traces->url);
    assert_contains(warnings, "zipkin");
}

TEST(unsupported_variables_are_named)
{
    assert_int_equal(LOAD("OTEL_TRACES_SAMPLER=always_off", OTLP "TRACE_ENDPOINT=http://a",
                          OTLP "LOGS_ENDPOINT=http://a", "OTEL_PROPAGATORS="),
                     0);
    assert_string_equal(
        warnings, "runprobe: warning: OTEL_TRACES_SAMPLER is not supported, and is ignored\n"
                  "runprobe: warning: " OTLP "TRACE_ENDPOINT is not supported, and is ignored\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(by_default_nothing_is_sent),
        scratch_test(only_the_general_endpoint_gets_a_path),
        scratch_test(grpc_uses_tls_unless_told_otherwise),
        scratch_test(what_cannot_work_fails_and_names_its_variable_but_no_secret),
        scratch_test(a_signals_own_setting_wins_unless_it_is_bad),
        scratch_test(a_bad_number_is_ignored_with_a_warning),
        scratch_test(one_bad_entry_voids_the_resource),
        scratch_test(exporters_can_be_chosen_or_disabled),
        scratch_test(unsupported_variables_are_named),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
