#include <string.h>

#include "exporter/cli/commands.h"
#include "exporter/reader/reading.h"
#include "exporter/render/html.h"
#include "exporter/render/profile_files.h"
#include "exporter/render/text.h"
#include "exporter/report/compare.h"
#include "exporter/report/json.h"

struct range {
    uint64_t from_ns, to_ns;
};

static uint64_t time_of(struct moment moment, uint64_t start_ns)
{
    return moment.ns + (moment.after_start ? start_ns : 0);
}

static int find_range(const struct settings *settings, struct span_source *source,
                      struct range *ret_range, struct error *error)
{
    uint64_t start_ns = 0;
    int result = settings->from.after_start || settings->to.after_start
                     ? reading_find_start(settings, source, settings->operands[0], &start_ns, error)
                     : 0;

    ret_range->from_ns = time_of(settings->from, start_ns);
    ret_range->to_ns = time_of(settings->to, start_ns);
    if (result == 0 && ret_range->to_ns && ret_range->to_ns <= ret_range->from_ns)
        return error_set(error, -EINVAL, "--to must be later than --from");
    return result;
}

static int add_comparison(const struct settings *settings, struct span_source *source,
                          json_t *report, struct error *error)
{
    json_auto_t *other = NULL;
    struct error problem;
    int result = reading_make_report(settings, source, settings->compare, 0, 0, &other, &problem);

    if (result < 0)
        return error_set(error, result, "--compare: %s", problem.text);
    report_add_comparison(report, other);
    return 0;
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
    struct range range;
    int result = find_range(settings, source, &range, error);

    if (result == 0)
        result = reading_make_report(settings, source, settings->operands[0], range.from_ns,
                                     range.to_ns, &report, error);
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

    reading_show_progress();
    if (reading_open_source(settings, &source, &error) < 0)
        return command_fail(&error);
    int result = report_on(settings, source, &error);
    if (result < 0)
        command_fail(&error);
    return result == 0 ? EXIT_DONE : result == -EINVAL ? EXIT_USAGE : EXIT_FAILED;
}
