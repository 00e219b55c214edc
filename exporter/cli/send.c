#include <inttypes.h>

#include "exporter/base/caller.h"
#include "exporter/base/clock.h"
#include "exporter/cli/commands.h"
#include "exporter/export/sender.h"
#include "exporter/store/source.h"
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

static int send_from(struct sending *sending, const char *const *dirs, struct error *error)
{
    AUTO(span_source_free) struct span_source *source = NULL;
    AUTO_ARENA arena = {0};
    struct store_file *files = NULL;
    size_t count = 0;
    int result = source_store_new(dirs, &source) < 0
                     ? error_no_memory(error)
                     : source_store_list(source, &sending->run, &arena, &files, &count, error);

    for (size_t i = 0; result == 0 && i < count; i++)
        result = source->read_trace(source, &sending->run, files[i].slice, send_span, sending,
                                    &sending->damaged, error);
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
    result = result ?: send_from(&sending, stores.dirs, error);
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
