#include "exporter/store/name.h"

#include <inttypes.h>
#include <string.h>

#include "exporter/base/text.h"

enum { ID_DIGITS = 2 * sizeof(struct trace_id) };

struct store_name store_name_of(const struct trace_id *run, int64_t slice)
{
    struct store_name name;
    char id[ID_DIGITS + 1];

    hex_encode(id, run->bytes, sizeof(run->bytes));
    if (slice < 0)
        snprintf(name.text, sizeof(name.text), "run-%s.jsonl", id);
    else
        snprintf(name.text, sizeof(name.text), "slice-%s-%" PRId64 ".jsonl", id, slice);
    return name;
}

bool store_name_parse(const char *name, struct trace_id *ret_run, int64_t *ret_slice)
{
    const char *dash = strchr(name, '-');
    char id[ID_DIGITS + 1] = "";
    struct trace_id run;

    if (!dash || strlen(dash + 1) <= ID_DIGITS)
        return false;
    memcpy(id, dash + 1, ID_DIGITS);
    const char *rest = dash + 1 + ID_DIGITS;
    int64_t slice = *rest == '-' ? strtoll(rest + 1, NULL, 10) : RUN_TRACE;
    if (!hex_decode(run.bytes, sizeof(run.bytes), id) ||
        strcmp(name, store_name_of(&run, slice).text) != 0)
        return false;
    *ret_run = run;
    *ret_slice = slice;
    return true;
}
