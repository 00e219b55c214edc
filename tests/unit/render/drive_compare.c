/* Compares the two reports of a JSON array on standard input. Its argument is the format. */
#include <string.h>

#include "exporter/render/html.h"
#include "exporter/render/text.h"
#include "exporter/report/compare.h"

int main(int argc, char **argv)
{
    json_auto_t *both = json_loadf(stdin, 0, NULL);
    json_t *report = json_array_get(both, 0);

    if (argc != 2 || !report)
        return 1;
    report_add_comparison(report, json_array_get(both, 1));
    if (strcmp(argv[1], "html") == 0)
        return report_write_html(report, stdout) < 0;
    if (strcmp(argv[1], "json") == 0)
        return json_dumpf(json_object_get(report, "comparison"), stdout, 0) < 0;
    report_write_text(report, stdout);
    return 0;
}
