#include "exporter/reader/lookup.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/param.h>

#include "exporter/base/format.h"
#include "exporter/base/log.h"
#include "exporter/base/text.h"
#include "exporter/report/facts.h"
#include "exporter/report/run_list.h"
#include "exporter/report/run_skim.h"
#include "mapping/run_id.h"

#define GENERATED "[bcdfghjklmnpqrstvwxz2456789]"

enum { PROGRESS_FROM_TRACES = 4, NAMED_CANDIDATES = 5, LISTED_CHOICES = 50, MAX_AT_SIGNS = 4 };

struct lookup {
    const struct settings *settings;
    struct span_source *source;
    struct run_range range;
    struct summary *summary;
    struct error *error;
};

static _Thread_local bool progress_wanted, progress_shown;

void lookup_show_progress(void)
{
    progress_wanted = isatty(STDERR_FILENO);
}

static void print_progress(size_t traces_read, size_t traces_expected)
{
    if (!progress_wanted || traces_expected < PROGRESS_FROM_TRACES)
        return;
    fprintf(stderr, "\rRead %zu of %zu traces\033[K", traces_read, traces_expected);
    progress_shown = true;
}

static struct run_filter filter_of(const struct settings *settings)
{
    return (struct run_filter){.namespaces = settings->namespaces,
                               .cluster = settings->cluster_name};
}

/* If the run cannot be skimmed, the query stays whole, and reading it tells why. */
static int set_range(const struct lookup *lookup, struct run_query *query)
{
    const struct moment from = lookup->range.from, to = lookup->range.to;
    AUTO_SKIMMED run = {0};

    if (from.base != MOMENT_EPOCH || to.base != MOMENT_EPOCH) {
        int result = run_skim(lookup->source, query, SKIM_END, &run, lookup->error);

        if (result < 0 || run.tenant_count != 1)
            return result == -EINVAL ? -EIO : result;
    }
    uint64_t start_ns = run.outline.start_ns, end_ns = run.outline.end_ns;
    uint64_t from_ns = moment_in_run(from, start_ns, end_ns);
    if (to.base != MOMENT_RUN_START)
        query->to_ns = moment_in_run(to, MIN(MAX(start_ns, from_ns), end_ns), end_ns);
    else
        query->to_ns = moment_in_run(to, start_ns, end_ns);
    if (query->to_ns && query->to_ns <= from_ns)
        return error_set(lookup->error, -ESPIPE, "--to must be later than --from");
    query->from_ns = from_ns > start_ns ? from_ns : 0;
    return 0;
}

static int read_in(const struct lookup *lookup, const char *id, const struct run_filter *where)
{
    struct run_query query = {
        .namespaces = where->namespaces, .cluster = where->cluster, .on_progress = print_progress};

    summary_done(lookup->summary);
    run_id_to_trace(id, query.run.bytes);
    int result = set_range(lookup, &query);
    if (result < 0)
        return result;
    result = run_read(lookup->source, &query, lookup->summary, lookup->error);
    if (TAKE_OR(progress_shown, false))
        fputs("\r\033[K", stderr);
    /* Callers take -EINVAL to mean that the user erred. */
    return result == -EINVAL ? -EIO : result;
}

/* With a search for old spans, where a backend needs one. */
static int read_surely(const struct lookup *lookup, const char *id, struct run_filter where)
{
    lookup->source->run_id = id;
    int result = read_in(lookup, id, &where);
    lookup->source->run_id = NULL;
    return result;
}

/* It can only narrow what the settings allow. `at` is the sign in `text` to split it at. */
static int read_at_place(const struct lookup *lookup, const char *text, const char *at)
{
    const struct run_filter allowed = filter_of(lookup->settings);
    AUTO(free) char *id = strdup(text);

    if (!id)
        return error_no_memory(lookup->error);
    char *cluster = id + (at - text);
    *cluster++ = '\0';
    const char *const namespaces[] = {strsep(&cluster, ":"), NULL};
    const struct run_filter where = {.namespaces = namespaces,
                                     .cluster = cluster ?: allowed.cluster};
    return run_filter_admits(
               &allowed, &(struct run_labels){.namespace = namespaces[0], .cluster = where.cluster})
               ? read_surely(lookup, id, where)
               : -ENOENT;
}

/* An id and a cluster's name can have the sign in them too. */
static int read_at_a_place(const struct lookup *lookup, const char *text)
{
    const char *at = text;
    int result = -ENOENT;

    for (int i = 0; result == -ENOENT && i < MAX_AT_SIGNS && (at = strchr(at, '@')); i++)
        result = read_at_place(lookup, text, at++);
    return result;
}

static int list_newest(const struct lookup *lookup, struct run_filter filter, size_t limit,
                       json_t **ret_list)
{
    const struct list_query query = {filter, .limit = limit};
    struct error why;
    int result = runs_list(lookup->source, &query, ret_list, &why);

    if (result < 0)
        return error_set(lookup->error, result, "cannot search for the run: %s", why.text);
    return json_array_size(json_at(*ret_list, "runs")) ? 0 : -ENOENT;
}

static const json_t *first_of(const json_t *list)
{
    return json_array_get(json_at(list, "runs"), 0);
}

static int read_newest(const struct lookup *lookup, const char *name)
{
    const struct settings *settings = lookup->settings;
    struct run_filter filter = filter_of(settings);
    json_auto_t *list = NULL;
    uint64_t now_ns = clock_wall_ns();

    filter.name = name;
    int result = list_newest(lookup, filter, 1, &list);
    if (result < 0)
        return result;
    const char *id = json_text_at(first_of(list), "id");
    log_info("the newest run%s%s is %s, which started %s ago%s", name ? " named " : "", name ?: "",
             id,
             format_duration(now_ns - MIN(ns_of(time_at(first_of(list), "start")), now_ns)).text,
             settings->jaeger_url || settings->tempo_url
                 ? "; a search can lag by minutes, so give a newer run by its id"
                 : "");
    return read_surely(lookup, id, filter_of(settings));
}

/* Kubernetes adds five characters to a name that it makes up, as for a RayJob's cluster. */
static int read_by_generated_name(const struct lookup *lookup, const char *stem)
{
    struct run_filter filter = filter_of(lookup->settings);
    const char *const words[] = {stem, NULL};
    json_auto_t *list = NULL;
    json_t *run;
    size_t i;

    filter.words = words;
    int result = list_newest(lookup, filter, LISTED_CHOICES, &list);
    json_array_foreach (json_at(list, "runs"), i, run) {
        const char *name = json_text_at(run, "name");

        if (text_starts_with(name, stem) &&
            fnmatch("?(-raycluster)-" GENERATED GENERATED GENERATED GENERATED GENERATED,
                    name + strlen(stem), FNM_EXTMATCH) == 0)
            return read_newest(lookup, name);
    }
    return result < 0 ? result : -ENOENT;
}

/* The start of a uuid may be typed as the whole of one may: with dashes, or in capitals. */
static int list_by_prefix(const struct lookup *lookup, const char *text, size_t limit,
                          json_t **ret_list)
{
    struct run_filter filter = filter_of(lookup->settings);
    char digits[RUN_UUID_SIZE] = "";
    size_t count = 0;
    const char *at = text;

    filter.id_prefix = text;
    int result = list_newest(lookup, filter, limit, ret_list);
    for (; (isxdigit((unsigned char)*at) || *at == '-') && count + 1 < sizeof(digits); at++)
        if (*at != '-')
            digits[count++] = (char)tolower((unsigned char)*at);
    if (result != -ENOENT || *at || !count || strcmp(digits, text) == 0)
        return result;
    json_decref(TAKE(*ret_list));
    filter.id_prefix = digits;
    return list_newest(lookup, filter, limit, ret_list);
}

static int read_by_prefix(const struct lookup *lookup, const char *text)
{
    json_auto_t *list = NULL;
    int result = list_by_prefix(lookup, text, NAMED_CANDIDATES, &list);
    const char *id = json_text_at(first_of(list), "id");
    bool has_more = json_at(list, "next"), is_unique = !has_more;
    char names[360] = "";
    json_t *run;
    size_t i;

    if (result < 0)
        return result;
    json_array_foreach (json_at(list, "runs"), i, run) {
        const char *name = json_text_at(run, "name");
        size_t used = strlen(names);

        is_unique &= strcmp(json_text_at(run, "id"), id) == 0;
        snprintf(names + used, sizeof(names) - used, "%s%s%s%s%s", i ? ", " : "",
                 json_text_at(run, "locator"), name[0] ? " (" : "", name, name[0] ? ")" : "");
    }
    if (is_unique)
        return read_surely(lookup, id, filter_of(lookup->settings));
    TEXT_COPY(names, names);
    return error_set(lookup->error, -ENOTUNIQ, "several ids start with %.64s: %s%s", text, names,
                     has_more ? " and more" : "");
}

static int read_by_text(const struct lookup *lookup, const char *text, const char *id)
{
    const struct run_filter anywhere = filter_of(lookup->settings);
    char uuid[RUN_UUID_SIZE];

    if (run_id_from_uuid(id, uuid))
        return read_surely(lookup, id, anywhere);
    /* What may be a name is first tried as an id, without a search for its old spans. */
    int result = read_in(lookup, id, &anywhere);
    if (result == -ENOENT)
        result = read_at_a_place(lookup, text);
    if (result == -ENOENT)
        result = read_newest(lookup, id);
    if (result == -ENOENT)
        result = read_surely(lookup, id, anywhere);
    if (result == -ENOENT)
        result = read_by_prefix(lookup, id);
    return result == -ENOENT ? read_by_generated_name(lookup, id) : result;
}

int lookup_read_run(const struct settings *settings, struct span_source *source, const char *text,
                    struct run_range range, struct summary *summary, struct error *error)
{
    const struct lookup lookup = {settings, source, range, summary, error};
    struct run_identity run;
    struct error fault;
    int result;

    if (!text) {
        result = read_newest(&lookup, NULL);
        return result != -ENOENT
                   ? result
                   : error_set(error, result,
                               "no runs in %s yet; record one with `runprobe exec -- COMMAND`",
                               source->name);
    }
    if (run_id_parse(text, &run, &fault) < 0) {
        /* With its place, an id can be longer than any id. */
        result = read_at_a_place(&lookup, strstr(text, "://") ? "" : text);
        return result == -ENOENT ? error_set(error, -EINVAL, "%s", fault.text) : result;
    }
    if ((result = read_by_text(&lookup, text, run.id)) != -ENOENT)
        return result;
    return error_set(error, result,
                     "no run %s in %s%s%s; `runprobe runs` lists those that are there", run.id,
                     source->name, settings->cluster_name ? " for the cluster " : "",
                     settings->cluster_name ?: "");
}

int lookup_list_choices(const struct settings *settings, struct span_source *source,
                        const char *text, json_t **ret_list, struct error *error)
{
    const struct lookup lookup = {settings, source, .error = error};
    struct run_filter named = filter_of(settings);
    json_auto_t *namesakes = NULL;
    struct run_identity run;

    if (run_id_parse(text, &run, error) < 0)
        return -EINVAL;
    named.name = run.id;
    int result = list_newest(&lookup, named, 1, &namesakes);
    if (result < 0 && result != -ENOENT)
        return result;
    return list_by_prefix(&lookup, result ? run.id : json_text_at(first_of(namesakes), "id"),
                          LISTED_CHOICES, ret_list);
}
