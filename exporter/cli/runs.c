#include "exporter/cli/commands.h"
#include "exporter/reader/reading.h"
#include "exporter/render/text.h"
#include "exporter/report/json.h"

int command_runs(const struct settings *settings)
{
    AUTO(span_source_free) struct span_source *source = NULL;
    AUTO_ARENA arena = {0};
    struct run_outline *runs;
    struct error error;
    size_t count;

    if (reading_open_source(settings, &source, &error) < 0 ||
        reading_list_runs(settings, source, settings->limit, &arena, &runs, &count, &error) < 0)
        return command_fail(&error);
    json_auto_t *list = runs_json(runs, count);
    if (settings->format == FORMAT_JSON)
        return report_print_json(json_incref(list), stdout) < 0
                   ? command_fail(&(struct error){"cannot write the list"})
                   : EXIT_DONE;
    if (count == 0)
        log_info("no runs in %s yet; record one with `runprobe exec -- COMMAND`", source->name);
    else
        runs_write_text(list, stdout);
    return EXIT_DONE;
}
