#include "exporter/otlp/json_decode.h"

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
        REQUEST("{" IDS "},{}"),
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_backends_wrapping_and_ids_are_read),
        cmocka_unit_test(numbers_and_codes_may_be_strings),
        cmocka_unit_test(a_damaged_document_yields_no_span),
        cmocka_unit_test(the_visitor_can_stop_the_reading),
        cmocka_unit_test(size_and_depth_are_limited),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
