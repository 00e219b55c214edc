#include "exporter/report/run_row.h"

#include <string.h>

#include "exporter/base/json_text.h"
#include "exporter/report/json.h"
#include "exporter/report/verdict.h"

struct making {
    struct span_source *source;
    bool with_verdicts;
    struct run_rows *rows;
    struct error *error;
};

/* The report's own, with what a narrow column has room for. */
static json_t *verdict_of(struct summary *summary)
{
    json_auto_t *report = report_json(summary);
    json_t *verdict = json_incref(json_at(report, "verdict"));

    json_object_set(verdict, "kind",
                    json_at(json_array_get(json_at(report, "findings"), 0), "kind") ?: json_null());
    json_object_set(verdict, "since", json_at(report, "zoom/start") ?: json_null());
    return verdict;
}

static void add_row(const struct making *making, struct skimmed_run *run, json_t *locator)
{
    struct run_rows *rows = making->rows;
    const struct tenant *tenant = &run->tenants[0];

    if (run->tenant_count != 1)
        return;
    json_t *row = run_outline_json(&run->outline);
    json_object_set_new(row, "namespace", json_text_or_null(tenant->namespace));
    json_object_set_new(row, "cluster", json_text_or_null(tenant->cluster));
    json_object_set_new(
        row, "locator",
        json_sprintf("%s%s", json_text_at(row, "id"), json_string_value(locator) ?: ""));
    if (making->with_verdicts) {
        const struct summary extent = {run->outline, .sum = run->summary.sum};

        json_object_set_new(row, "silent", json_boolean(run_went_silent(&extent, clock_wall_ns())));
        json_object_set_new(row, "verdict",
                            run->can_be_judged ? verdict_of(&run->summary) : json_null());
    }
    rows->start_ns[json_array_size(rows->json)] = run->outline.start_ns;
    json_array_append_new(rows->json, row);
}

static int skim(const struct making *making, const struct run_query *query,
                struct skimmed_run *ret_run)
{
    return run_skim(making->source, query, making->with_verdicts ? SKIM_VERDICT : SKIM_START,
                    ret_run, making->error);
}

static int by_tenant(const void *left, const void *right)
{
    const struct tenant *a = left, *b = right;

    return strcmp(a->namespace, b->namespace) ?: strcmp(a->cluster, b->cluster);
}

int run_rows(struct span_source *source, const struct trace_id *run,
             const struct run_filter *filter, bool with_verdicts, struct run_rows *rows,
             struct error *error)
{
    const struct making making = {source, with_verdicts, rows, error};
    const struct run_query query = {*run, .namespaces = filter->namespaces,
                                    .cluster = filter->cluster};
    AUTO_SKIMMED all = {0};
    int result = skim(&making, &query, &all);

    if (result == 0)
        add_row(&making, &all, NULL);
    qsort(all.tenants, all.tenant_count, sizeof(*all.tenants), by_tenant);
    for (size_t i = 0; result == 0 && all.tenant_count > 1 && i < all.tenant_count; i++) {
        const struct tenant *tenant = &all.tenants[i];
        const char *const namespaces[] = {tenant->namespace, NULL};
        const struct run_query narrow = {*run, .namespaces = namespaces,
                                         .cluster = tenant->cluster};
        json_auto_t *locator = json_sprintf("@%s:%s", tenant->namespace, tenant->cluster);
        AUTO_SKIMMED one = {0};

        if ((result = skim(&making, &narrow, &one)) == 0)
            add_row(&making, &one, locator);
    }
    return result;
}
