#include "exporter/cli/caller.h"
#include "exporter/cli/commands.h"
#include "exporter/report/json.h"
#include "exporter/report/stored.h"
#include "exporter/report/text.h"

int command_runs(const struct settings *settings)
{
    AUTO_ARENA arena = {0};
    struct store_choice stores;
    struct run_outline *runs;
    struct error error;
    size_t count;

    store_choice_make(settings->store, &stores);
    if (stored_runs_list(stores.dirs, &arena, &runs, &count, &error) < 0)
        return command_fail(&error);
    if (settings->format == FORMAT_JSON)
        return report_print_json(runs_json(runs, count), stdout) < 0
                   ? command_fail(&(struct error){"cannot write the list"})
                   : EXIT_DONE;
    if (count == 0)
        log_info("no runs in %s yet; record one with `sudo runprobe exec -- COMMAND`",
                 stores.dirs[0]);
    else
        runs_write_text(runs, count, stdout);
    return EXIT_DONE;
}
