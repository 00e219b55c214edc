/* Turns a report's JSON on standard input into its page. */
#include "exporter/render/html.h"

int main(void)
{
    json_auto_t *report = json_loadf(stdin, JSON_DECODE_ANY, NULL);

    return !report || report_write_html(report, stdout) < 0;
}
