/* A run on a stepped clock: a node for each pod, one store, and windows as full as they can be. */
#pragma once

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <uthash.h>

#include "exporter/base/text.h"
#include "exporter/model/slice.h"
#include "exporter/otlp/encode.h"
#include "exporter/record/digest.h"
#include "exporter/record/fit.h"
#include "exporter/record/trace_plan.h"
#include "exporter/record/window_span.h"
#include "exporter/report/run_reader.h"
#include "exporter/store/source.h"
#include "exporter/store/store.h"

#define MINUTE (60 * NS_PER_S)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define SIM_START (UINT64_C(1800000000) * NS_PER_S)
#define SIM_RUN_ID "0123456789abcdef0123456789abcdef"

#define require(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition);              \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

enum { SIM_PODS = 1024, SIM_RANKS = 8, MOST_BYTES = 3000000, MOST_SPANS = 10000 };

struct trace_size {
    uint64_t bytes, spans;
};

struct sim_trace {
    struct trace_id id;
    struct trace_size size;
    bool is_slice;
    UT_hash_handle hh;
};

/* As a backend does, it knows traces by their ids alone. */
struct sim_backend {
    struct span_source source;
    struct store *store;
    struct span_source *files;
    size_t requests;
};

struct sim_node {
    struct pod_identity pod;
    char name[48];
    struct trace_plan *plan; /* NULL while its agent is down */
    uint64_t recording, sequence;
};

/* Set the members before `run`, then call sim_open(). */
struct sim {
    const char *dir;
    int pods, replica_count;
    uint64_t window_ns;
    bool quiet;              /* one event and no rows */
    bool slurm;              /* no role, no index and no count */
    const char *backend_dir; /* optional */
    bool without_wall, losing_digests, losing_windows;

    struct trace_id run;
    struct store *store;
    struct span_source *source;
    struct sim_node nodes[SIM_PODS];
    uint64_t now_ns, ids;
    uint64_t totals[TOTAL_COUNT], events;
    struct sim_trace *traces;
    struct sim_backend backend;
    uint64_t digests;
};

static inline uint64_t sim_random(struct sim *sim)
{
    uint64_t value = ++sim->ids * UINT64_C(0x9e3779b97f4a7c15);

    return (value ^ value >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
}

static inline struct sim_trace *sim_trace(struct sim *sim, const struct trace_id *id)
{
    struct sim_trace *trace = NULL;

    HASH_FIND(hh, sim->traces, id, sizeof(*id), trace);
    if (trace)
        return trace;
    trace = calloc(1, sizeof(*trace));
    require(trace);
    trace->id = *id;
    HASH_ADD(hh, sim->traces, id, sizeof(*id), trace);
    return trace;
}

static inline void sim_emit(void *context, const struct trace_id *run, int64_t slice,
                            const struct span *span)
{
    struct sim *sim = context;
    struct sim_trace *trace = sim_trace(sim, &span->trace_id);
    AUTO_ARENA arena = {0};
    size_t bytes = protobuf_c_message_get_packed_size(encode_span(&arena, span, NULL));
    struct error error;

    require(bytes <= span_size(span) && span->attrs.count <= SPAN_MAX_ATTRS);
    trace->is_slice = slice != RUN_TRACE;
    trace->size.bytes += bytes;
    trace->size.spans++;
    sim->digests += span_is_digest(span);
    if (span_is_digest(span) ? sim->losing_digests : sim->losing_windows)
        return;
    require(store_append(sim->store, run, slice, span, &error) == 0);
    if (sim->backend_dir)
        require(store_append(sim->backend.store, &span->trace_id, RUN_TRACE, span, &error) == 0);
}

static inline int sim_read_backend(struct span_source *source, const struct trace_id *run,
                                   int64_t slice, span_visitor visitor, void *context,
                                   size_t *damaged, struct error *error)
{
    struct sim_backend *backend = (struct sim_backend *)source;
    struct trace_id id;

    backend->requests++;
    slice_trace_id(run, slice, &id);
    return backend->files->read_trace(backend->files, &id, RUN_TRACE, visitor, context, damaged,
                                      error);
}

static inline void sim_open_backend(struct sim_backend *backend, const char *dir)
{
    struct error error;

    backend->source = (struct span_source){sim_read_backend, .name = "the backend"};
    require(store_open(dir, UINT64_C(1) << 34, &backend->store, &error) == 0);
    require(source_store_new((const char *const[]){dir, NULL}, &backend->files) == 0);
}

static inline const struct pod_identity *sim_find_pod(void *context, const char *uid)
{
    struct sim *sim = context;

    for (int i = 0; i < sim->pods; i++)
        if (strcmp(sim->nodes[i].pod.uid, uid) == 0)
            return &sim->nodes[i].pod;
    return NULL;
}

static inline void sim_start_agent(struct sim *sim, int index)
{
    struct sim_node *node = &sim->nodes[index];
    const struct trace_plan_options options = {
        5 * MINUTE,  sim->window_ns, 8,   16, node->name, sim_emit, sim,
        sim->source, sim_find_pod,   sim,
    };

    node->recording = sim_random(sim);
    node->sequence = 0;
    require(trace_plan_new(&options, &node->plan) == 0);
    trace_plan_recall(node->plan, &sim->run, sim->now_ns);
}

static inline void sim_stop_agent(struct sim *sim, int index)
{
    trace_plan_free(TAKE(sim->nodes[index].plan));
}

static inline void sim_add_node(struct sim *sim, int index)
{
    struct sim_node *node = &sim->nodes[index];

    node->pod = (struct pod_identity){
        .namespace = "research",
        .addresses = {"10.244.113.207"},
        .traceparent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01",
        .run = {SIM_RUN_ID, "polyaxon", "pretrain-large", "language", "acme", "pytorchjob",
                "worker", index, sim->replica_count},
        .gpus = SIM_RANKS,
        .rdma_devices = 8,
        .exit_code = -1,
        .created_ns = SIM_START,
        .scheduled_ns = SIM_START,
        .started_ns = SIM_START,
    };
    if (sim->slurm)
        node->pod.run = (struct run_identity){SIM_RUN_ID, "slurm", "4242", .index = -1};
    snprintf(node->pod.uid, POD_UID_SIZE, "7c9e6679-7425-40de-944b-e07fc1f90%03x", index & 0xfff);
    snprintf(node->pod.name, NAME_SIZE, "plx-operation-" SIM_RUN_ID "-worker-%d", index);
    snprintf(node->name, sizeof(node->name), "gke-training-a3-highgpu-8g-5f2c-%04d", index);
    sim_start_agent(sim, index);
}

static inline struct sim *sim_open(const struct sim *options)
{
    struct sim *sim = malloc(sizeof(*sim));
    struct error error;

    require(sim);
    *sim = *options;
    sim->now_ns = SIM_START;
    hex_decode(sim->run.bytes, sizeof(sim->run), SIM_RUN_ID);
    require(store_open(sim->dir, UINT64_C(1) << 34, &sim->store, &error) == 0);
    require(source_store_new((const char *const[]){sim->dir, NULL}, &sim->source) == 0);
    if (sim->backend_dir)
        sim_open_backend(&sim->backend, sim->backend_dir);
    for (int i = 0; i < sim->pods; i++)
        sim_add_node(sim, i);
    return sim;
}

static inline void sim_free(struct sim *sim)
{
    struct sim_trace *trace = sim->traces;

    HASH_CLEAR(hh, sim->traces);
    while (trace)
        free(TAKE_OR(trace, trace->hh.next));
    for (int i = 0; i < sim->pods; i++)
        sim_stop_agent(sim, i);
    store_free(sim->backend.store);
    span_source_free(sim->backend.files);
    store_free(sim->store);
    span_source_free(sim->source);
    free(sim);
}
DEFINE_AUTO(struct sim *, sim_free)

static inline void sim_add_events(struct sim *sim, struct measures *measures)
{
    static const char *const names[] = {
        "runprobe.offcpu.runqueue",  "runprobe.offcpu.throttled", "runprobe.offcpu.disk",
        "runprobe.offcpu.remote_fs", "runprobe.offcpu.memory",    "runprobe.offcpu.blocked",
    };
    char stack[EVENT_TEXT_SIZE / 2] = "";

    memset(stack, 'f', sizeof(stack) - 1);
    for (int i = 0; i < (sim->quiet ? 1 : WINDOW_MAX_EVENTS); i++) {
        uint64_t duration_ns = sim_random(sim) % NS_PER_S + 1;
        struct probe_event event = {names[i % ARRAY_SIZE(names)], sim->now_ns + i, duration_ns,
                                    .severity = duration_ns};

        probe_event_set_string(&event, "thread.name", "pt_data_worker");
        probe_event_set_int(&event, "thread.id", 4000000);
        probe_event_set_string(&event, "runprobe.stack.kernel", sim->quiet ? "schedule" : stack);
        probe_event_set_string(&event, "runprobe.stack.user", sim->quiet ? "main" : stack);
        measures_add_event(measures, &event);
        sim->events++;
    }
}

static inline void sim_add_detail(struct sim *sim, struct measures *measures)
{
    static const char *const labels[] = {"ok", "nxdomain", "timeout"};
    uint64_t values[ROW_COLUMNS];
    char name[128];

    for (int row = 0; row < 7 * BREAKDOWN_KINDS; row++) {
        snprintf(name, sizeof(name), "research/plx-operation-" SIM_RUN_ID "-%d", row);
        for (int i = 0; i < ROW_COLUMNS; i++)
            values[i] = sim_random(sim) % MINUTE;
        measures_add_row(measures, row % BREAKDOWN_KINDS, name, "main", values);
    }
    for (int i = 0; i < 3 * HISTOGRAM_KINDS; i++) {
        struct histogram histogram = {i / 3, .label = labels[i % 3]};
        for (int bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
            histogram.buckets[bucket] = sim_random(sim) % 100000;
        histograms_add(&measures->histograms, &histogram, NULL);
    }
}

/* Every class, phase and cause has a part, which no real run comes near. */
static inline void sim_add_wall(struct sim *sim, struct wall *wall)
{
    for (int i = 0; i < CAUSE_COUNT + WALL_CLASSES; i++) {
        struct wall_row row = {
            {i % WALL_CLASSES, i < CAUSE_COUNT ? i : CAUSE_NONE, .phase = i % PHASES},
            {sim_random(sim) % (sim->window_ns / WALL_CLASSES) + 1}};
        if (!sim->quiet)
            snprintf(row.key.stack, sizeof(row.key.stack),
                     "~_recv@multiprocessing/connection.py:395;fetch@data.py:%d;main@train.py:88",
                     i);
        wall_add_row(wall, &row);
    }
    for (int i = 0; !sim->quiet && i < SIM_RANKS * WALL_CLASSES / 4; i++)
        rank_times_add(&wall->ranks, i % SIM_RANKS, i / SIM_RANKS,
                       sim_random(sim) % sim->window_ns / 4);
    wall->lead_ns = sim_random(sim) % sim->window_ns / 4;
    wall->ticks = sim->window_ns >> 26;
    wall->saw_python = true;
}

static inline void sim_measure(struct sim *sim, struct window *window)
{
    for (int total = 0; total < TOTAL_COUNT; total++) {
        uint64_t amount = sim_random(sim) % sim->window_ns + 1;
        /* So that none of the pod's GPUs is left unused. */
        amount += total == TOTAL_GPU_UNKNOWN ? SIM_RANKS * sim->window_ns : 0;
        window->measures.totals[total] = amount;
        sim->totals[total] += amount;
    }
    for (int reason = 0; reason < STALL_COUNT; reason++) {
        window->stalls.all_ns[reason] = window->measures.totals[TOTAL_OFFCPU + reason];
        window->stalls.worst_ns[reason] = window->stalls.all_ns[reason] / 2;
    }
    if (!sim->without_wall)
        sim_add_wall(sim, &window->measures.wall);
    sim_add_events(sim, &window->measures);
    if (!sim->quiet)
        sim_add_detail(sim, &window->measures);
}

static inline void sim_describe(const struct sim_node *node, struct arena *arena,
                                struct attrs *resource)
{
    const char *const pairs[][2] = {
        {"service.name", "runprobe"},
        {"service.version", RUNPROBE_VERSION},
        {"service.instance.id", node->name},
        {"host.name", node->name},
        {"host.arch", "amd64"},
        {"os.type", "linux"},
        {"os.version", "6.8.0-1021-gke"},
        {"k8s.cluster.name", "training"},
        {"k8s.node.name", node->name},
    };

    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
        attrs_set_string(arena, resource, pairs[i][0], pairs[i][1]);
    attrs_set_int(arena, resource, "runprobe.host.cpus", 208);
}

static inline void sim_window(struct sim *sim, struct sim_node *node, bool last)
{
    static const char *const all_on[SIGNAL_COUNT];
    AUTO_ARENA arena = {0};
    struct attrs resource = {0};
    struct window_context context = {&resource, all_on,
                                     "https://polyaxon.example/ui/acme/language/runs/" SIM_RUN_ID,
                                     .trace_id = sim->run};
    struct window window = {
        &node->pod,
        sim->now_ns,
        sim->now_ns + sim->window_ns,
        .recording = node->recording,
        .sequence = node->sequence++,
        .last = last,
        .limits = {.known = true, .cpu_cores = 96, .memory_bytes = UINT64_C(1) << 40}};
    uint64_t id = sim_random(sim);
    struct span span;

    memcpy(context.span_id.bytes, &id, sizeof(id));
    sim_describe(node, &arena, &resource);
    sim_measure(sim, &window);
    window_to_span(&window, &context, &arena, &span);
    trace_plan_add(node->plan, &arena, &span);
    require(!arena.failed);
    measures_done(&window.measures);
}

/* An agent that is behind reads a few slices a window, so new windows come while it does. */
static inline void sim_step(struct sim *sim, bool last)
{
    for (int i = 0; i < sim->pods; i++) {
        struct trace_plan *plan = sim->nodes[i].plan;
        uint64_t end_ns = sim->now_ns + sim->window_ns;

        if (!plan)
            continue;
        if (!sim->nodes[i].pod.ended)
            sim_window(sim, &sim->nodes[i], last);
        for (uint64_t read = 0; last || read < 2 + 20 * sim->window_ns / SLICE_NS; read++)
            if (!trace_plan_catch_up(plan, end_ns))
                break;
        trace_plan_expire(plan, end_ns);
    }
    sim->now_ns += sim->window_ns;
}

static inline void sim_run_until(struct sim *sim, uint64_t age_ns)
{
    while (sim->now_ns < SIM_START + age_ns)
        sim_step(sim, false);
}

/* Node 0's agent restarts, with an hour's pause, and node 1 is never seen again. */
static inline void sim_troubled_run(struct sim *sim, uint64_t length_ns)
{
    sim_run_until(sim, length_ns * 3 / 7);
    sim_stop_agent(sim, 0);
    sim_run_until(sim, length_ns * 3 / 7 + HOUR);
    sim_start_agent(sim, 0);
    sim_run_until(sim, length_ns * 5 / 7);
    sim_stop_agent(sim, 1);
    sim_run_until(sim, length_ns - sim->window_ns);
    sim_step(sim, true);
}

static inline struct trace_size sim_run_trace(struct sim *sim)
{
    return sim_trace(sim, &sim->run)->size;
}

/* Of the slices, or of the pods' own traces. */
static inline struct trace_size sim_largest(const struct sim *sim, bool slices)
{
    struct trace_size most = {0};

    for (const struct sim_trace *trace = sim->traces; trace; trace = trace->hh.next)
        if (trace->is_slice == slices && !trace_id_equal(&trace->id, &sim->run))
            most = (struct trace_size){MAX(most.bytes, trace->size.bytes),
                                       MAX(most.spans, trace->size.spans)};
    return most;
}
