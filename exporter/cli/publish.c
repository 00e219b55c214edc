#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "exporter/base/clock.h"
#include "exporter/base/units.h"
#include "exporter/cli/commands.h"
#include "exporter/reader/reading.h"
#include "exporter/render/html.h"
#include "mapping/run_id.h"

#define FIRST_PAUSE_NS (250 * NS_PER_MS)
#define LONGEST_PAUSE_NS (10 * NS_PER_S)

/* Every replica that is known of has sent its last span. */
static bool is_whole(const json_t *report)
{
    const json_t *coverage = json_object_get(report, "coverage");

    return json_is_true(json_object_get(json_object_get(report, "run"), "ended")) &&
           json_integer_value(json_object_get(coverage, "replicas_observed")) >=
               json_integer_value(json_object_get(coverage, "replicas_expected"));
}

static void announce_wait(uint64_t wait_ns)
{
    char wait[UNITS_TEXT_SIZE];

    units_format_duration(wait, wait_ns);
    log_info("waiting up to %s for the run's last spans", wait);
}

/* Reading a run's spans, with the help of Polyaxon where they are missing or ambiguous. */
struct search {
    struct settings settings; /* a copy, whose namespaces may be narrowed */
    struct span_source *source;
    struct polyaxon *polyaxon; /* NULL until it is asked */
    const char *own_namespace[2];
};

static void search_done(struct search *search)
{
    span_source_free(search->source);
    polyaxon_free(search->polyaxon);
}

static int ask_polyaxon(struct search *search, struct error *error)
{
    const struct settings *settings = &search->settings;
    const struct polyaxon_target manner = {.only_to_find = true, .hurried = settings->dry_run};
    struct error problem;
    int result = reading_open_polyaxon(settings, NULL, manner, &search->polyaxon, &problem);

    if (result == 0 && (result = polyaxon_find_run(search->polyaxon, &problem)) != -ENOENT &&
        settings->dry_run)
        return 0;
    return result < 0 ? error_set(error, -EIO, "%s", problem.text) : 0;
}

static int read_report(const struct search *search, json_t **ret_report, struct error *error)
{
    const struct settings *settings = &search->settings;

    return reading_make_report(settings, search->source, settings->operands[0],
                               (struct run_range){0}, ret_report, error);
}

/* A wrong uuid must not be waited for, and any pod in the cluster can carry a run's label. */
static int find_report(struct search *search, json_t **ret_report, struct error *error)
{
    int result = read_report(search, ret_report, error);

    if (result != -ENOENT && result != -ENOTUNIQ)
        return result;
    if (!search->polyaxon && ask_polyaxon(search, error) < 0)
        return -EIO;
    search->own_namespace[0] = polyaxon_run_namespace(search->polyaxon);
    if (result == -ENOENT || search->settings.namespaces || !search->own_namespace[0])
        return result;
    log_warn("pods of several namespaces or clusters claim this run; reading its own namespace, %s",
             search->own_namespace[0]);
    search->settings.namespaces = search->own_namespace;
    return read_report(search, ret_report, error);
}

/* Past the deadline, gives what there is. A read that fails keeps the report before it. */
static int await_report(struct search *search, json_t **report, struct error *error)
{
    const struct settings *settings = &search->settings;
    uint64_t deadline_ns = clock_monotonic_ns() + settings->wait_ns;

    for (uint64_t pause_ns = FIRST_PAUSE_NS;; pause_ns = MIN(2 * pause_ns, LONGEST_PAUSE_NS)) {
        json_t *latest = NULL;
        int result = find_report(search, &latest, error);
        uint64_t now_ns = clock_monotonic_ns();

        /* What was read before the namespace was chosen may be another pod's. */
        if (latest || (result == -ENOENT && settings->namespaces == search->own_namespace)) {
            json_decref(*report);
            *report = latest;
        } else if (*report) {
            log_warn("%s", error->text);
        }
        if (result == -ENOTUNIQ || (!*report && result != -ENOENT))
            return result;
        if (is_whole(*report) || now_ns >= deadline_ns)
            return *report ? 0 : result;
        if (pause_ns == FIRST_PAUSE_NS)
            announce_wait(settings->wait_ns);
        uint64_t ns = MIN(pause_ns, deadline_ns - now_ns);
        nanosleep((struct timespec[]){timespec_of(ns)}, NULL);
    }
}

static int upload_html(struct polyaxon *polyaxon, const json_t *report, struct error *error)
{
    AUTO(free) char *html = NULL;
    size_t size;
    FILE *out = open_memstream(&html, &size);

    if (!out)
        return error_no_memory(error);
    int result = report_write_html(report, out);
    if (fclose(out) != 0 || result < 0)
        return error_no_memory(error);
    return polyaxon_upload_html(polyaxon, html, error);
}

static int publish(const struct settings *settings, json_t *report, struct error *error)
{
    AUTO(polyaxon_free) struct polyaxon *polyaxon = NULL;
    struct polyaxon_target manner = {.dry_run = settings->dry_run ? stdout : NULL,
                                     .hurried = settings->dry_run};
    int result = reading_open_polyaxon(settings, report, manner, &polyaxon, error);

    if (result < 0)
        return result;
    result = polyaxon_read_run(polyaxon, report, error);
    if (result < 0 && settings->dry_run) {
        log_warn("publishing would fail: %s", error->text);
        result = 0;
    }
    if (result == 0 && settings->upload_html)
        result = upload_html(polyaxon, report, error);
    return result ?: polyaxon_attach(polyaxon, report, !is_whole(report), error);
}

/* The user names the run that is written to. A workload's spans cannot. */
static int check_run(const char *text, struct run_identity *run, struct error *error)
{
    char uuid[RUN_UUID_SIZE];

    if (run_id_parse(text, run, error) < 0)
        return -EINVAL;
    if (!run_id_from_uuid(run->id, uuid))
        return error_set(error, -EINVAL, "publish needs a Polyaxon run's uuid or URL, not '%.64s'",
                         run->id);
    return 0;
}

int command_publish(const struct settings *settings)
{
    __attribute__((cleanup(search_done))) struct search search = {.settings = *settings};
    json_auto_t *report = NULL;
    struct run_identity run;
    struct error error;

    if (check_run(settings->operands[0], &run, &error) < 0) {
        command_fail(&error);
        return EXIT_USAGE;
    }
    lookup_show_progress();
    if (reading_open_source(settings, NULL, &search.source, &error) < 0 ||
        await_report(&search, &report, &error) < 0 || publish(settings, report, &error) < 0)
        return command_fail(&error);
    if (!is_whole(report))
        log_warn("the run's last spans have not arrived, so its diagnosis is marked partial");
    if (!settings->dry_run)
        printf("Sent the diagnosis of run %s to %s\n", run.id, settings->polyaxon_url);
    return EXIT_DONE;
}
