#include <string.h>

#include "exporter/cli/commands.h"
#include "exporter/reader/reading.h"
#include "exporter/render/html.h"
#include "exporter/render/profile_files.h"
#include "exporter/render/text.h"
#include "exporter/report/json.h"

static int add_comparison(const struct settings *settings, struct span_source *source,
                          json_t *report, struct error *error)
{
    struct error problem;
    int result = reading_add_comparison(settings, source, settings->compare, report, &problem);

    return result < 0 ? error_set(error, result, "--compare: %s", problem.text) : 0;
}

/* The report stands without these facts, so a failure is only a warning. */
static void add_polyaxon_facts(const struct settings *settings, json_t *report)
{
    const char *platform =
        json_string_value(json_object_get(json_object_get(report, "run"), "platform"));
    const struct polyaxon_target manner = {.hurried = true};
    AUTO(polyaxon_free) struct polyaxon *polyaxon = NULL;
    struct error error;

    if (!settings->polyaxon_url || !platform || strcmp(platform, "polyaxon") != 0)
        return;
    if (reading_open_polyaxon(settings, report, manner, &polyaxon, &error) < 0 ||
        polyaxon_read_run(polyaxon, report, &error) < 0)
        log_warn("the report lacks the run's status in Polyaxon: %s", error.text);
}

static int write_report(enum output_format format, json_t *report, struct error *error)
{
    int result = 0;

    if (format == FORMAT_PPROF && isatty(STDOUT_FILENO))
        return error_set(error, -EINVAL, "a pprof profile is binary: add > profile.pb.gz");
    if (format == FORMAT_TEXT)
        report_write_text(report, stdout);
    else if (format == FORMAT_HTML)
        result = report_write_html(report, stdout);
    else if (format == FORMAT_PPROF)
        result = report_write_pprof(report, stdout);
    else if (format == FORMAT_FOLDED)
        result = report_write_folded(report, stdout);
    else
        result = report_print_json(json_incref(report), stdout);
    if (result == -ENODATA)
        return error_set(error, result, "this run has no wall account, so it has no profile");
    return result < 0 ? error_set(error, -EIO, "cannot write the report") : 0;
}

static int report_on(const struct settings *settings, struct span_source *source,
                     struct error *error)
{
    json_auto_t *report = NULL;
    int result =
        reading_make_report(settings, source, settings->operands[0],
                            (struct run_range){settings->from, settings->to}, &report, error);

    if (result == 0 && settings->compare)
        result = add_comparison(settings, source, report, error);
    if (result == 0)
        add_polyaxon_facts(settings, report);
    return result ?: write_report(settings->format, report, error);
}

int command_report(const struct settings *settings)
{
    AUTO(span_source_free) struct span_source *source = NULL;
    struct error error;

    lookup_show_progress();
    if (reading_open_source(settings, NULL, &source, &error) < 0)
        return command_fail(&error);
    int result = report_on(settings, source, &error);
    if (result < 0)
        command_fail(&error);
    return result == 0                              ? EXIT_DONE
           : result == -EINVAL || result == -ESPIPE ? EXIT_USAGE
                                                    : EXIT_FAILED;
}
