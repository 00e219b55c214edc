#include "exporter/otlp/json_decode.h"

#include <jansson.h>
#include <malloc.h>
#include <sys/param.h>

#include "tests/unit/base/harness.h"

#define IDS "'traceId':'FBFF02030405060708090a0b0c0d0e0f','spanId':'00000000000000ff'"
#define GROUPS(spans) "[{'scopeSpans':[{'spans':[" spans "]}]}]"
#define REQUEST(spans) "{'resourceSpans':" GROUPS(spans) "}"
#define SPAN(fields) REQUEST("{" IDS "," fields "}")
#define VALUE(value) SPAN("'attributes':[{'key':'k','value':" value "}]")

/* Of the last span. */
static struct {
    int count;
    struct span span;
    double number;
    bool failed;
} seen;
static struct error error;

static int remember(void *result, const struct span *span)
{
    seen.count++;
    seen.span = *span;
    seen.number = attrs_number(&span->attrs, "k", -1);
    seen.failed = span->error;
    return *(int *)result;
}

/* Single quotes stand for double ones. */
static int decode(const char *quoted, int visitor_result)
{
    AUTO(free) char *text = strdup(quoted);

    for (char *at = text; (at = strchr(at, '\''));)
        *at = '"';
    seen.count = 0;
    return otlp_json_decode_spans(text, strlen(text), remember, &visitor_result, &error);
}

TEST(each_backends_wrapping_and_ids_are_read)
{
    static const char *const documents[] = {
        REQUEST("{" IDS ",'future':{'field':[1]},'name':null}"),
        "{'result':" REQUEST("{" IDS "}") "}",
        "{'trace':" REQUEST("{'traceId':'+/8CAwQFBgcICQoLDA0ODw==','spanId':'AAAAAAAAAP8='}") "}",
        "{'batches':" GROUPS("{'traceId':'-_8CAwQFBgcICQoLDA0ODw','spanId':'AAAAAAAAAP8'}") "}",
    };

    for (size_t i = 0; i < ARRAY_SIZE(documents); i++) {
        assert_int_equal(decode(documents[i], 0), 0);
        assert_int_equal(seen.count, 1);
        assert_memory_equal(&seen.span.trace_id, "\xfb\xff\2\3\4\5\6\7\10\11\12\13\14\15\16\17",
                            16);
        assert_memory_equal(&seen.span.span_id, "\0\0\0\0\0\0\0\xff", 8);
    }
}

TEST(numbers_and_codes_may_be_strings)
{
    assert_int_equal(decode(SPAN("'startTimeUnixNano':1800000000123456789,"
                                 "'endTimeUnixNano':'18446744073709551615',"
                                 "'status':{'code':'STATUS_CODE_ERROR'}"),
                            0),
                     0);
    assert_true(seen.span.start_ns == 1800000000123456789 && seen.span.end_ns == UINT64_MAX);
    assert_true(seen.failed);
    assert_true(decode(SPAN("'status':{'code':1}"), 0) == 0 && !seen.failed);
    assert_true(decode(VALUE("{'intValue':-5}"), 0) == 0 && seen.number == -5);
    assert_true(decode(VALUE("{'intValue':'-6'}"), 0) == 0 && seen.number == -6);
    assert_true(decode(VALUE("{'doubleValue':'0.5'}"), 0) == 0 && seen.number == 0.5);
    assert_true(decode(VALUE("{'arrayValue':{}}"), 0) == 0 && seen.span.attrs.count == 0);
}

TEST(a_damaged_document_yields_no_span)
{
    static const char *const documents[] = {
        "",
        "[]",
        "{'resourceSpans':[{",
        "{'resourceSpans':{}}",
        REQUEST("{" IDS "}") "{}",
        REQUEST("{},{" IDS "}"),
        "{'resourceSpans':[{'scopeSpans':[{'spans':[{" IDS "}]}]}]",
        "{'resourceSpans':[{'from':0,'to':999,'scopeSpans':[0]}]}",
        "{'result':[]}",
        REQUEST("{" IDS "},7"),
        REQUEST("{'traceId':'00','spanId':'00000000000000ff'}"),
        REQUEST("{'traceId':'+/8CAwQFBgcICQoLDA0OD!==','spanId':'AAAAAAAAAP8='}"),
        SPAN("'name':7"),
        SPAN("'startTimeUnixNano':-1"),
        SPAN("'startTimeUnixNano':'-1'"),
        SPAN("'startTimeUnixNano':'18446744073709551616'"),
        SPAN("'droppedEventsCount':4294967296"),
        VALUE("{'intValue':'9223372036854775808'}"),
        VALUE("{'intValue':1.5}"),
        VALUE("{'doubleValue':'1x'}"),
        VALUE("{'boolValue':'true'}"),
    };

    for (size_t i = 0; i < ARRAY_SIZE(documents); i++)
        if (decode(documents[i], 0) != -EBADMSG || seen.count)
            fail_msg("accepted %s", documents[i]);
    assert_string_equal(error.text, "not OTLP/JSON: bad \"value\"");
}

TEST(the_visitor_can_stop_the_reading)
{
    assert_int_equal(decode(REQUEST("{" IDS "},{" IDS "}"), 7), 7);
    assert_int_equal(seen.count, 1);
}

TEST(size_and_depth_are_limited)
{
    AUTO(free) char *text = calloc(1, OTLP_JSON_MAX_BYTES + 2);

    assert_int_equal(decode(memset(text, '[', 100000), 0), -EBADMSG);
    assert_int_equal(decode(memset(text, ' ', OTLP_JSON_MAX_BYTES + 1), 0), -EMSGSIZE);
}

static long allocations_left, bytes_held, most_bytes_held;

static void *take(size_t size)
{
    void *block = allocations_left-- == 0 ? NULL : malloc(size);

    if (!block)
        errno = ENOMEM;
    bytes_held += (long)malloc_usable_size(block);
    most_bytes_held = MAX(most_bytes_held, bytes_held);
    return block;
}

static void give_back(void *block)
{
    bytes_held -= (long)malloc_usable_size(block);
    free(block);
}

static int decode_with_allocations(const char *quoted, long allocations)
{
    allocations_left = allocations;
    most_bytes_held = 0;
    json_set_alloc_funcs(take, give_back);
    int result = decode(quoted, 0);
    json_set_alloc_funcs(malloc, free);
    return result;
}

static char *repeated(const char *before, const char *item, int count, const char *after)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    fputs(before, out);
    for (int i = 0; i < count; i++)
        fprintf(out, "%s%s", i ? "," : "", item);
    fputs(after, out);
    fclose(out);
    return text;
}

TEST(one_span_is_held_at_a_time)
{
    AUTO(free) char *span = repeated("{" IDS ",'events':[", "{'name':'e'}", 100, "]}");
    AUTO(free)
    char *text = repeated("{'trace':{'resourceSpans':[{'scopeSpans':[{'spans':[", span, 200,
                          "]}],'resource':{'attributes':[{'key':'k','value':{'intValue':1}}]}}]}}");

    assert_int_equal(decode_with_allocations(text, -1), 0);
    assert_int_equal(seen.count, 200);
    assert_int_equal(seen.span.resource.count, 1);
    assert_in_range(most_bytes_held, 1, strlen(text));
}

TEST(endless_empty_objects_are_refused_unread)
{
    static const char *const places[][2] = {
        {"{'resourceSpans':[", "]}"},
        {"{'resourceSpans':[{'resource':{'attributes':[", "]}}]}"},
        {"{'resourceSpans':[{'scopeSpans':[{'spans':[{" IDS ",'events':[", "]}]}]}]}"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        AUTO(free) char *text = repeated(places[i][0], "{}", 200000, places[i][1]);

        assert_int_equal(decode_with_allocations(text, -1), -EMSGSIZE);
        assert_true(most_bytes_held < 10000);
    }
}

TEST(lack_of_memory_is_not_blamed_on_the_text)
{
    static const char text[] = "{'trace':{'batches':[{'resource':{'a':['b']},'c':true}]}}";
    long allocations = 0;

    for (; decode_with_allocations(text, allocations) != 0; allocations++)
        assert_string_equal(error.text, "out of memory");
    assert_true(allocations > 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_backends_wrapping_and_ids_are_read),
        cmocka_unit_test(numbers_and_codes_may_be_strings),
        cmocka_unit_test(a_damaged_document_yields_no_span),
        cmocka_unit_test(the_visitor_can_stop_the_reading),
        cmocka_unit_test(size_and_depth_are_limited),
        cmocka_unit_test(one_span_is_held_at_a_time),
        cmocka_unit_test(endless_empty_objects_are_refused_unread),
        cmocka_unit_test(lack_of_memory_is_not_blamed_on_the_text),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
