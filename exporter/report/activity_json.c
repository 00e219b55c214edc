#include "exporter/report/activity_json.h"

#include "exporter/base/clock.h"
#include "exporter/base/json_text.h"
#include "exporter/base/text.h"

/* From here on, the kernel chooses a port anew each time. */
enum { FIRST_EPHEMERAL_PORT = 32768 };

const char *const activity_lists[ACTIVITY_LISTS][2] = {{"notable", "Notable"},
                                                       {"programs", "Ran"},
                                                       {"peers", "Reached"},
                                                       {"listening", "Listened on"}};

#define FOR_EACH_ROW(row, summary, kind)                                                           \
    for (const struct row *(row) = (summary)->sum.breakdowns[kind].rows;                           \
         (row) < (summary)->sum.breakdowns[kind].rows + (summary)->sum.breakdowns[kind].count;     \
         (row)++)

static json_t *syscall_json(const struct summary *summary, const char *name)
{
    static const uint64_t none[ROW_COLUMNS];
    const uint64_t *values = none;
    json_t *errors = json_object();

    FOR_EACH_ROW (row, summary, BREAKDOWN_SYSCALLS)
        values = strcmp(row->name, name) == 0 ? row->values : values;
    FOR_EACH_ROW (row, summary, BREAKDOWN_SYSCALL_ERRORS)
        if (text_starts_with(row->name, name) && row->name[strlen(name)] == ' ')
            json_object_set_new(errors, row->name + strlen(name) + 1,
                                json_integer((json_int_t)row->values[0]));
    return json_pack("{ss sI sI sf so}", "name", name, "calls", (json_int_t)values[0], "errors",
                     (json_int_t)values[1], "time_s", seconds_of(values[2]), "errors_by", errors);
}

json_t *syscalls_json(const struct summary *summary)
{
    AUTO(free) char *chosen = strdup(attrs_string(&summary->sum.facts, "runprobe.syscalls.chosen"));
    json_t *list = chosen && chosen[0] ? json_array() : json_null();

    for (char *rest = chosen, *name; json_is_array(list) && (name = strsep(&rest, " "));)
        json_array_append_new(list, syscall_json(summary, name));
    return list;
}

static void add_peers(json_t *peers, const struct summary *summary, enum breakdown_kind kind)
{
    char label[128];

    FOR_EACH_ROW (row, summary, kind) {
        const struct replica *replica = summary_peer_replica(summary, NULL, row->name);

        json_array_append_new(peers, json_pack("{ss sI ss*}", "name", row->name, "count",
                                               (json_int_t)row->values[0], "replica",
                                               replica ? replica_label(replica, label) : NULL));
    }
}

json_t *activity_json(const struct summary *summary)
{
    if (!summary->sum.measured[TOTAL_ACTIVITY_DROPPED])
        return json_null();
    json_t *peers = json_array(), *listening = json_array(), *notable = json_array();

    add_peers(peers, summary, BREAKDOWN_REACHED_NAMES);
    add_peers(peers, summary, BREAKDOWN_REACHED_ADDRESSES);
    FOR_EACH_ROW (row, summary, BREAKDOWN_PORTS)
        json_array_append_new(
            listening, json_pack("{so sI}", "port",
                                 row->name[0] == '(' ? json_null() : json_integer(atoi(row->name)),
                                 "count", (json_int_t)row->values[0]));
    /* The totals hold also where a program's name was lost. */
    for (int total = TOTAL_ACT_ROOT; total <= TOTAL_ACT_DELETED_EXEC; total++) {
        const char *kind = quantities[total].name;
        json_int_t left = (json_int_t)summary->sum.totals[total];

        FOR_EACH_ROW (row, summary, BREAKDOWN_ACTS) {
            if (!text_starts_with(row->name, kind) || row->name[strlen(kind)] != ' ')
                continue;
            json_array_append_new(notable, json_pack("{ss ss sI}", "kind", kind, "program",
                                                     row->name + strlen(kind) + 1, "count",
                                                     (json_int_t)row->values[0]));
            left -= (json_int_t)row->values[0];
        }
        if (left > 0)
            json_array_append_new(notable, json_pack("{ss ss sI}", "kind", kind, "program",
                                                     BREAKDOWN_REST, "count", left));
    }
    return json_pack("{so so so so sI}", "programs",
                     breakdown_to_json(summary->sum.breakdowns, BREAKDOWN_PROGRAMS), "peers", peers,
                     "listening", listening, "notable", notable, "dropped",
                     (json_int_t)summary->sum.totals[TOTAL_ACTIVITY_DROPPED]);
}

struct item_name {
    char text[192];
};

static struct item_name name_of(const json_t *item)
{
    struct item_name name;

    if (json_at(item, "kind"))
        SAY(name.text, "%s by %s", json_text_at(item, "kind"), json_text_at(item, "program"));
    else if (json_is_number(json_at(item, "port")))
        SAY(name.text, "%.0f", json_number_at(item, "port"));
    else
        SAY(name.text, "%s", json_at(item, "name") ? json_text_at(item, "name") : BREAKDOWN_REST);
    return name;
}

static bool is_new(const json_t *item, const json_t *others)
{
    json_t *other;
    size_t i;

    json_array_foreach (others, i, other)
        if (strcmp(name_of(item).text, name_of(other).text) == 0)
            return false;
    return !json_at(item, "replica") && json_number_at(item, "port") < FIRST_EPHEMERAL_PORT;
}

json_t *new_activity_json(const json_t *activity, const json_t *other)
{
    json_t *lists = json_is_object(activity) && json_is_object(other) ? json_object() : json_null();
    json_t *item;
    size_t i;

    for (int at = 0; json_is_object(lists) && at < ACTIVITY_LISTS; at++) {
        const char *key = activity_lists[at][0];
        json_t *list = json_array();

        json_array_foreach (json_at(activity, key), i, item)
            if (is_new(item, json_at(other, key)))
                json_array_append(list, item);
        json_object_set_new(lists, key, list);
    }
    return lists;
}

struct activity_text activity_text(const json_t *list, size_t most)
{
    struct activity_text out = {""};
    json_t *item;
    size_t i;

    json_array_foreach (list, i, item) {
        if (i == most || strlen(out.text) > sizeof(out.text) - 2 * sizeof(struct item_name)) {
            SAY_MORE(out.text, " and %zu more", json_array_size(list) - i);
            break;
        }
        SAY_MORE(out.text, "%s%s", i ? ", " : "", name_of(item).text);
        if (json_number_at(item, "count") > 1)
            SAY_MORE(out.text, " (%.0f)", json_number_at(item, "count"));
    }
    return out;
}
