#include "exporter/export/outbox.h"

#include <jansson.h>
#include <string.h>
#include <sys/param.h>
#include <utlist.h>
#include <zlib.h>

#include "exporter/base/clock.h"
#include "exporter/otlp/encode.h"
#include "exporter/otlp/json_decode.h"
#include "exporter/store/lines.h"

#define INSTANCE_KEY "service.instance.id"
#define WORK_NS_PER_TICK (100 * NS_PER_MS)
#define WORK_NS_AT_EXIT NS_PER_S

/* Another writer's evictions are not seen as they happen. */
enum { TICKS_BETWEEN_SWEEPS = 60 };

/* A span that went into the lane. */
struct ticket {
    struct ticket *prev, *next;
    struct unsent_file *file;
    atomic_bool settled;
};

struct outbox {
    struct store *store;
    struct lane *lane;
    const struct otlp_span_limits *limits;
    uint64_t rate;
    struct unsent unsent;
    struct ticket *tickets;
    uint64_t deferred; /* since the last tick */
    _Atomic uint64_t backlog;
    uint64_t ticks, passes, evicted_at_sweep;

    /* The file being replayed. Its next `left` lines by that writer are waiting ones. */
    struct unsent_file *reading;
    struct store_lines lines;
    uint64_t left;
};

static uint64_t waiting_in(const struct unsent_file *file)
{
    return file->spans - file->queued;
}

static uint64_t share_of_bytes(const struct unsent_file *file, uint64_t spans)
{
    return spans == file->spans ? file->bytes : file->bytes / file->spans * spans;
}

static void measure_backlog(struct outbox *outbox)
{
    uint64_t bytes = 0;

    for (const struct unsent_file *file = outbox->unsent.files; file; file = file->hh.next)
        bytes += share_of_bytes(file, waiting_in(file));
    outbox->backlog = bytes;
}

int outbox_new(struct store *store, struct store_name table, struct lane *lane,
               const struct otlp_span_limits *limits, uint64_t rate, struct outbox **ret_outbox)
{
    struct outbox *outbox = malloc(sizeof(*outbox));

    if (!outbox)
        return -ENOMEM;
    *outbox = (struct outbox){store, lane, limits, .rate = rate};
    unsent_open(&outbox->unsent, store_path(store), table);
    measure_backlog(outbox);
    *ret_outbox = outbox;
    return 0;
}

static void drop_ticket(struct outbox *outbox, struct ticket *ticket)
{
    DL_DELETE(outbox->tickets, ticket);
    free(ticket);
}

static void stop_reading(struct outbox *outbox)
{
    store_lines_done(&outbox->lines);
    outbox->reading = NULL;
}

void outbox_free(struct outbox *outbox)
{
    if (!outbox)
        return;
    while (outbox->tickets)
        drop_ticket(outbox, outbox->tickets);
    stop_reading(outbox);
    unsent_done(&outbox->unsent);
    free(outbox);
}

/* May free the file. */
static void strike_off(struct outbox *outbox, struct unsent_file *file, uint64_t spans)
{
    file->bytes -= share_of_bytes(file, spans);
    file->spans -= spans;
    unsent_save(&outbox->unsent, file);
}

static void give_up(struct outbox *outbox, struct unsent_file *file, uint64_t spans,
                    enum drop_reason reason)
{
    lane_count_drop(outbox->lane, reason, spans);
    strike_off(outbox, file, spans);
}

static uint64_t writer_named(const char *instance)
{
    return crc32(0, (const Bytef *)instance, strlen(instance));
}

/* Only as far as the resource: decoding whole lines just to count them would be slow. */
static bool is_line_of(uint64_t writer, const char *line, size_t size)
{
    static const char key[] = "\"" INSTANCE_KEY "\",\"value\":{\"stringValue\":", end[] = "}]}]}]}";
    const char *found = memmem(line, size, key, strlen(key));

    if (size < strlen(end) || memcmp(line + size - strlen(end), end, strlen(end)) != 0)
        return false; /* it was cut */
    if (!found)
        return writer == writer_named("");
    found += strlen(key);
    json_auto_t *instance =
        json_loadb(found, line + size - found, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL);
    return json_is_string(instance) && writer == writer_named(json_string_value(instance));
}

static int next_line(struct outbox *outbox, const char **ret_line, size_t *ret_size)
{
    for (;;) {
        int result = store_lines_next(&outbox->lines, ret_line, ret_size);
        if (result <= 0 || is_line_of(outbox->reading->key.writer, *ret_line, *ret_size))
            return result;
    }
}

/* Moves to the first waiting line that is still there, and sets `left`. */
static int start_reading(struct outbox *outbox, struct unsent_file *file)
{
    struct store_name name = store_name_of(&file->key.run, file->key.slice);
    int result = store_lines_open(&outbox->lines, store_path(outbox->store), name.text);
    uint64_t present = 0;
    const char *line;
    size_t size;

    outbox->reading = file;
    outbox->left = 0;
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    while ((result = next_line(outbox, &line, &size)) > 0)
        present++;
    result = result ?: store_lines_rewind(&outbox->lines);
    for (; result >= 0 && present > waiting_in(file); present--)
        result = next_line(outbox, &line, &size);
    outbox->left = present;
    return MIN(result, 0);
}

/* `ticket` may be NULL. */
static void queue_span(struct outbox *outbox, const struct span *span, struct ticket *ticket)
{
    AUTO_ARENA arena = {0};

    lane_push_request(outbox->lane, encode_span(&arena, span, outbox->limits), 1,
                      ticket ? &ticket->settled : NULL);
}

static struct ticket *issue_ticket(struct outbox *outbox, struct unsent_file *file)
{
    struct ticket *ticket = calloc(1, sizeof(*ticket));

    if (!ticket)
        return NULL;
    ticket->file = file;
    DL_APPEND(outbox->tickets, ticket);
    file->queued++;
    return ticket;
}

/* Stops the decoding with 1: a line is one span. */
static int replay_span(void *context, const struct span *span)
{
    struct outbox *outbox = context;
    struct ticket *ticket = issue_ticket(outbox, outbox->reading);

    if (!ticket)
        return -ENOMEM;
    queue_span(outbox, span, ticket);
    return 1;
}

static int replay_line(struct outbox *outbox)
{
    const char *line;
    size_t size;
    int result = next_line(outbox, &line, &size);

    if (result > 0)
        result = otlp_json_decode_spans(line, size, replay_span, outbox, NULL);
    if (result == -ENOMEM)
        return result;
    if (result <= 0) {
        /* It too has a ticket, so that a file's count falls only in order. */
        struct ticket *ticket = issue_ticket(outbox, outbox->reading);
        if (!ticket)
            return -ENOMEM;
        ticket->settled = true;
        lane_count_drop(outbox->lane, DROP_DAMAGED, 1);
    }
    if (--outbox->left == 0)
        stop_reading(outbox);
    return 0;
}

/* Opens the oldest file that has a line to replay. False if there is none, for now. */
static bool find_work(struct outbox *outbox)
{
    struct unsent_file *file, *next;

    HASH_ITER (hh, outbox->unsent.files, file, next) {
        if (!waiting_in(file))
            continue;
        int result = start_reading(outbox, file);
        uint64_t missing = waiting_in(file) - (result == 0 ? outbox->left : 0);
        if (result < 0 || !outbox->left)
            stop_reading(outbox);
        if (result == -ENOMEM || result == -EMFILE || result == -ENFILE)
            return false;
        if (missing)
            give_up(outbox, file, missing, result < 0 ? DROP_DAMAGED : DROP_EVICTED);
        if (outbox->reading)
            return true;
    }
    return false;
}

static void replay(struct outbox *outbox, uint64_t spans, uint64_t work_ns)
{
    uint64_t deadline_ns = clock_monotonic_ns() + work_ns;

    for (; spans > 0 && lane_has_room(outbox->lane) && (outbox->reading || find_work(outbox));
         spans--) {
        if (replay_line(outbox) < 0) {
            stop_reading(outbox);
            return;
        }
        if (clock_monotonic_ns() >= deadline_ns)
            return;
    }
}

int outbox_add(struct outbox *outbox, const struct trace_id *run, int64_t slice,
               const struct span *span, struct error *error)
{
    struct unsent_key key = {*run, slice,
                             writer_named(attrs_string(&span->resource, INSTANCE_KEY))};
    struct unsent_file *file =
        outbox->lane ? unsent_file_of(&outbox->unsent, &key) : unsent_find(&outbox->unsent, &key);
    uint64_t written = store_totals(outbox->store).written_bytes;

    /* Counted first: a kill between the two then repeats a span, rather than loses one. */
    if (file) {
        file->spans++;
        unsent_save(&outbox->unsent, file);
    }
    int result = store_append(outbox->store, run, slice, span, error);
    if (file) {
        file->spans -= result < 0;
        file->bytes += store_totals(outbox->store).written_bytes - written;
        unsent_save(&outbox->unsent, file);
    }
    if (!outbox->lane)
        return result;
    if (!file || result < 0) {
        queue_span(outbox, span, NULL);
        return result;
    }
    bool can_go =
        waiting_in(file) == 1 && !lane_stats(outbox->lane).retrying && lane_has_room(outbox->lane);
    struct ticket *ticket = can_go ? issue_ticket(outbox, file) : NULL;
    if (ticket)
        queue_span(outbox, span, ticket);
    outbox->deferred += !ticket;
    measure_backlog(outbox);
    return 0;
}

/* A file's count is of its last lines, so it cannot fall past a span that was set aside. */
static void note_deliveries(struct outbox *outbox)
{
    struct ticket *ticket, *next;

    outbox->passes++;
    DL_FOREACH_SAFE (outbox->tickets, ticket, next) {
        struct unsent_file *file = ticket->file;

        if (!ticket->settled)
            file->blocked_in = outbox->passes;
        if (file->blocked_in == outbox->passes)
            continue;
        drop_ticket(outbox, ticket);
        file->queued--;
        strike_off(outbox, file, 1);
    }
}

/* What is lost with half a file is found when that file is replayed. */
static void count_evicted_files(struct outbox *outbox)
{
    uint64_t evicted = store_totals(outbox->store).evicted_bytes;
    struct unsent_file *file, *next;

    if (TAKE_OR(outbox->evicted_at_sweep, evicted) == evicted &&
        ++outbox->ticks % TICKS_BETWEEN_SWEEPS)
        return;
    HASH_ITER (hh, outbox->unsent.files, file, next)
        if (waiting_in(file) && file != outbox->reading &&
            store_lacks(outbox->store, &file->key.run, file->key.slice))
            give_up(outbox, file, waiting_in(file), DROP_EVICTED);
}

void outbox_tick(struct outbox *outbox)
{
    /* New spans that went behind the backlog are no part of it, or it might never shrink. */
    uint64_t allowed = outbox->rate + TAKE_OR(outbox->deferred, 0);

    note_deliveries(outbox);
    if (lane_stats(outbox->lane).retrying)
        stop_reading(outbox); /* an open file keeps its space when it is evicted */
    else
        replay(outbox, allowed, WORK_NS_PER_TICK);
    count_evicted_files(outbox);
    unsent_tidy(&outbox->unsent);
    measure_backlog(outbox);
}

void outbox_hurry(struct outbox *outbox, uint64_t ns)
{
    replay(outbox, outbox->rate * (ns / NS_PER_S) + TAKE_OR(outbox->deferred, 0), WORK_NS_AT_EXIT);
}

uint64_t outbox_settle(struct outbox *outbox)
{
    uint64_t spans = 0;

    note_deliveries(outbox);
    unsent_tidy(&outbox->unsent);
    measure_backlog(outbox);
    for (const struct unsent_file *file = outbox->unsent.files; file; file = file->hh.next)
        spans += waiting_in(file);
    for (const struct ticket *ticket = outbox->tickets; ticket; ticket = ticket->next)
        spans += !ticket->settled;
    return spans;
}

uint64_t outbox_backlog(const struct outbox *outbox)
{
    return outbox->backlog;
}
