#include "exporter/cli/caller.h"
#include "exporter/cli/commands.h"
#include "exporter/report/json.h"
#include "exporter/report/stored.h"
#include "exporter/report/text.h"
#include "mapping/run_id.h"

int command_report(const struct settings *settings)
{
    AUTO_SUMMARY summary = {0};
    struct store_choice stores;
    struct run_identity run;
    struct trace_id trace;
    struct error error;

    if (run_id_parse(settings->operands[0], &run, &error) < 0) {
        command_fail(&error);
        return EXIT_USAGE;
    }
    run_id_to_trace(run.id, trace.bytes);
    store_choice_make(settings->store, &stores);
    if (stored_run_read(stores.dirs, &trace, &summary, &error) < 0)
        return command_fail(&error);
    if (summary.replica_count == 0) {
        log_error(
            "no run %s in %s%s%s; `runprobe runs` lists the runs, and --store names another store",
            run.id, stores.dirs[0], stores.dirs[1] ? " or " : "", stores.dirs[1] ?: "");
        return EXIT_FAILED;
    }
    if (settings->format == FORMAT_TEXT)
        report_write_text(&summary, stdout);
    else if (report_print_json(report_json(&summary), stdout) < 0)
        return command_fail(&(struct error){"cannot write the report"});
    return EXIT_DONE;
}
