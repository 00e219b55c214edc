/*
 * drive_replay STORE CPU_CORES < READINGS: gives each reading to the ledger as a window of one pod,
 * and stores the spans as the agent does. The readings are a JSON array.
 */
#include "exporter/model/withhold.h"
#include "exporter/record/trace_plan.h"
#include "exporter/record/window_span.h"
#include "exporter/store/store.h"
#include "tests/support/readings.h"
#include "tests/unit/record/one_pod.h"

static void store_span(void *store, const struct trace_id *run, int64_t slice,
                       const struct span *span)
{
    if (store_append(store, run, slice, span, NULL) < 0)
        abort();
}

static void emit_window(void *plan, struct window *window)
{
    static const char *const all_on[SIGNAL_COUNT];
    struct window_context context = {&(struct attrs){0}, .why_off = all_on};
    uint64_t id = window->sequence + 1;
    AUTO_ARENA arena = {0};
    struct span span;

    hex_decode(context.trace_id.bytes, sizeof(context.trace_id), window->pod->run.id);
    memcpy(context.span_id.bytes, &id, sizeof(id));
    window_to_span(window, &context, &arena, &span);
    span_withhold(&arena, &span, ~0U);
    trace_plan_add(plan, &arena, &span);
}

int main(int argc, char **argv)
{
    json_auto_t *readings = json_loadf(stdin, 0, NULL);
    AUTO(store_free) struct store *store = NULL;
    AUTO(trace_plan_free) struct trace_plan *plan = NULL;
    __attribute__((cleanup(one_pod_done))) struct one_pod one = {0};
    json_t *reading;
    size_t i;

    if (argc != 3 || !readings || store_open(argv[1], 0, &store, NULL) < 0 ||
        trace_plan_new(&(struct trace_plan_options){300 * NS_PER_S, NS_PER_S, 8, 1, "", store_span,
                                                    .emit_context = store},
                       &plan) < 0)
        return 1;
    one_pod_open(&one, emit_window, plan);
    one.limits = (struct resource_limits){true, .cpu_cores = strtod(argv[2], NULL)};
    json_array_foreach (readings, i, reading) {
        reading_from_json(reading, one.now.monotonic_ns, one_pod_inbox(&one));
        one.pod.ended = i + 1 == json_array_size(readings);
        one_pod_step(&one, json_integer_value(json_at(reading, "length")),
                     one.pod.ended ? LEDGER_FINISH : LEDGER_NEXT_WINDOW);
    }
    return 0;
}
