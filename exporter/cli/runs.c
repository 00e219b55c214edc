#include "exporter/cli/commands.h"
#include "exporter/reader/reading.h"
#include "exporter/render/text.h"
#include "exporter/report/json.h"

int command_runs(const struct settings *settings)
{
    AUTO(span_source_free) struct span_source *source = NULL;
    json_auto_t *list = NULL;
    struct error error;

    if (reading_open_source(settings, NULL, &source, &error) < 0 ||
        reading_list_runs(settings, source, &(struct list_request){.limit = settings->limit}, &list,
                          &error) < 0)
        return command_fail(&error);
    if (settings->format == FORMAT_JSON)
        return report_print_json(json_incref(list), stdout) < 0
                   ? command_fail(&(struct error){"cannot write the list"})
                   : EXIT_DONE;
    if (json_array_size(json_object_get(list, "runs")) == 0)
        log_info("no runs in %s yet; record one with `runprobe exec -- COMMAND`", source->name);
    else
        runs_write_text(list, stdout);
    return EXIT_DONE;
}
