#include <inttypes.h>

#include "exporter/base/clock.h"
#include "exporter/cli/caller.h"
#include "exporter/cli/commands.h"
#include "exporter/otlp/sender.h"
#include "exporter/otlp/store_reader.h"
#include "mapping/run_id.h"

/* It gives up when the receiver has taken nothing for this long. */
#define PATIENCE_NS (10 * NS_PER_S)

struct sending {
    struct otlp_sender *sender;
    struct trace_id run;
    uint64_t spans;
    size_t damaged;
    bool stalled;
};

static int send_span(void *context, const struct span *span)
{
    struct sending *sending = context;

    sending->spans++;
    sending->stalled = sending->stalled || !otlp_sender_await_room(sending->sender, PATIENCE_NS);
    otlp_sender_add_span(sending->sender, span);
    return 0;
}

static int send_trace(struct sending *sending, const char *dir, int64_t slice, struct error *error)
{
    size_t damaged = 0;
    int result = store_read_trace(dir, &sending->run, slice, send_span, sending, &damaged, error);

    sending->damaged += damaged;
    return result == -ENOENT ? 0 : result;
}

static int send_from(struct sending *sending, const char *dir, struct error *error)
{
    AUTO(free) int64_t *slices = NULL;
    size_t count = 0;
    int result = store_list_slices(dir, &sending->run, &slices, &count, error)
                     ?: send_trace(sending, dir, STORE_RUN_TRACE, error);

    for (size_t i = 0; result == 0 && i < count; i++)
        result = send_trace(sending, dir, slices[i], error);
    return result;
}

static int flush(struct otlp_sender *sender, struct error *error)
{
    for (;;) {
        uint64_t before = otlp_sender_spans_delivered(sender);
        int result = otlp_sender_flush(sender, PATIENCE_NS, error);

        if (result == 0 || otlp_sender_spans_delivered(sender) == before)
            return result;
    }
}

static int send_run(const struct settings *settings, const struct otlp_config *config,
                    const char *id, struct error *error)
{
    const struct otlp_target *target = &config->targets[OTLP_TRACES];
    AUTO(otlp_sender_free) struct otlp_sender *sender = NULL;
    int result = otlp_sender_new(config, &sender, error);
    struct sending sending = {.sender = sender};
    struct store_choice stores;

    run_id_to_trace(id, sending.run.bytes);
    store_choice_make(settings->store, &stores);
    for (const char **dir = stores.dirs; result == 0 && *dir; dir++)
        result = send_from(&sending, *dir, error);
    if (sending.damaged)
        log_warn("%zu stored spans are damaged, and cannot be sent", sending.damaged);
    if (result == 0 && !sending.spans)
        return error_set(error, -ENOENT, "no spans of run %s in %s; `runprobe runs` lists the ids",
                         id, stores.dirs[0]);
    if (result < 0 || flush(sender, error) < 0)
        return -EIO;
    for (const char **dir = stores.dirs; *dir; dir++)
        unsent_forget_run(*dir, &sending.run);
    printf("Sent %" PRIu64 " spans of run %s to %s:%s.\n", sending.spans, id, target->host,
           target->port);
    return 0;
}

int command_send(const struct settings *settings)
{
    __attribute__((cleanup(otlp_config_done))) struct otlp_config config = {0};
    struct run_identity run;
    struct error error;

    if (run_id_parse(settings->operands[0], &run, &error) < 0) {
        command_fail(&error);
        return EXIT_USAGE;
    }
    if (otlp_config_load(&config, &error) < 0)
        return command_fail(&error);
    if (!config.targets[OTLP_TRACES].url)
        return command_fail(
            &(struct error){"send needs an endpoint: set OTEL_EXPORTER_OTLP_ENDPOINT"});
    return send_run(settings, &config, run.id, &error) < 0 ? command_fail(&error) : EXIT_DONE;
}
