/* The writer's queue. tests/kernel/test_outages.py freezes a real disk under the agent. */
#include "tests/unit/base/harness.h"

#include <fcntl.h>
#include <sys/file.h>

#include "exporter/agent/writer.h"
#include "exporter/store/source.h"

enum { POSTED = 400, TEXT_SIZE = 100000 };

static int count_in_order(void *count, const struct span *span)
{
    assert_int_equal(span->start_ns, ++*(uint64_t *)count);
    return 0;
}

TEST(behind_a_stuck_store_the_queue_fills_and_the_rest_is_counted)
{
    const struct otlp_config config = {0};
    AUTO(otlp_sender_free) struct otlp_sender *sender = NULL;
    AUTO(span_source_free) struct span_source *source = NULL;
    AUTO(store_free) struct store *store = NULL;
    static char text[TEXT_SIZE];
    struct writer *writer = NULL;
    uint64_t stored = 0;
    size_t damaged = 0;

    assert_int_equal(
        store_open("store", 0, &store, NULL) ?: otlp_sender_new(&config, &sender, NULL), 0);
    store_set_patience(store, 600 * NS_PER_S);
    int lock_fd = open("store/.usage", O_RDONLY), saved_fd = capture_stderr();
    assert_int_equal(flock(lock_fd, LOCK_EX), 0);
    assert_int_equal(
        writer_new(&(struct writer_options){store, .sender = sender, .allowed = PRIVACY_OPEN},
                   &writer),
        0);
    memset(text, 'x', sizeof(text) - 1);
    for (int i = 1; i <= POSTED; i++) {
        struct letter *letter = calloc(1, sizeof(*letter));
        letter->span = (struct span){.name = "span", .start_ns = i};
        attrs_set_string(&letter->arena, &letter->span.attrs, "ml.run.name", text);
        writer_post(writer, letter);
        writer_tick(writer);
    }
    uint64_t dropped = writer_store_totals(writer).failed_writes;
    assert_string_equal(
        captured_stderr(saved_fd),
        "runprobe: warning: spans are being dropped: the store's disk does not keep up\n");
    close(lock_fd);
    writer_free(writer);

    assert_int_equal(source_store_new((const char *const[]){"store", NULL}, &source), 0);
    source->read_trace(source, &(struct trace_id){0}, BALANCE_SLICE, count_in_order, &stored,
                       &damaged, NULL);
    assert_int_equal(stored, (16 << 20) / (TEXT_SIZE + 150));
    assert_int_equal(stored + dropped, POSTED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(behind_a_stuck_store_the_queue_fills_and_the_rest_is_counted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
