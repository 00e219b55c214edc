#include "exporter/otlp/encode.h"

#include "exporter/otlp/encode_common.h"

static void add_event(struct arena *arena, Otlp__Span *span, const struct span_event *event,
                      const struct otlp_span_limits *limits)
{
    Otlp__Span__Event *out = ENCODE_APPEND(arena, span, events, &otlp__span__event__descriptor);

    if (!out)
        return;
    out->name = encode_text(arena, event->name);
    out->time_unix_nano = event->time_ns;
    out->dropped_attributes_count =
        encode_attrs(arena, &event->attrs, limits->event_attrs, limits->value_length,
                     &out->attributes, &out->n_attributes);
}

static void add_link(struct arena *arena, Otlp__Span *span, const struct span_link *link,
                     const struct otlp_span_limits *limits)
{
    Otlp__Span__Link *out = ENCODE_APPEND(arena, span, links, &otlp__span__link__descriptor);

    if (!out)
        return;
    out->trace_id = ENCODE_ID(link->trace_id);
    out->span_id = ENCODE_ID(link->span_id);
    out->dropped_attributes_count =
        encode_attrs(arena, &link->attrs, limits->link_attrs, limits->value_length,
                     &out->attributes, &out->n_attributes);
}

static Otlp__Status *encode_error(struct arena *arena, const char *message)
{
    Otlp__Status *status = encode_message(arena, &otlp__status__descriptor);

    if (status) {
        status->code = OTLP__STATUS__STATUS_CODE__STATUS_CODE_ERROR;
        status->message = encode_text(arena, message);
    }
    return status;
}

static void add_span(struct arena *arena, Otlp__ScopeSpans *scope, const struct span *span,
                     const struct otlp_span_limits *limits)
{
    Otlp__Span *out = ENCODE_APPEND(arena, scope, spans, &otlp__span__descriptor);

    if (!out)
        return;
    out->trace_id = ENCODE_ID(span->trace_id);
    out->span_id = ENCODE_ID(span->span_id);
    out->name = encode_text(arena, span->name);
    out->kind = OTLP__SPAN__SPAN_KIND__SPAN_KIND_INTERNAL;
    out->start_time_unix_nano = span->start_ns;
    out->end_time_unix_nano = span->end_ns;
    out->dropped_attributes_count =
        encode_attrs(arena, &span->attrs, limits->attrs, limits->value_length, &out->attributes,
                     &out->n_attributes);
    for (size_t i = 0; i < span->event_count && i < limits->events; i++)
        add_event(arena, out, &span->events[i], limits);
    for (size_t i = 0; i < span->link_count && i < limits->links; i++)
        add_link(arena, out, &span->links[i], limits);
    if (__builtin_add_overflow(span->dropped_events, span->event_count - out->n_events,
                               &out->dropped_events_count))
        out->dropped_events_count = UINT32_MAX;
    out->dropped_links_count = span->link_count - out->n_links;
    out->status = span->error ? encode_error(arena, span->error) : NULL;
}

const ProtobufCMessage *encode_span(struct arena *arena, const struct span *span,
                                    const struct otlp_span_limits *limits)
{
    static const struct otlp_span_limits none = {ENCODE_NO_LIMIT, ENCODE_NO_LIMIT, ENCODE_NO_LIMIT,
                                                 ENCODE_NO_LIMIT, ENCODE_NO_LIMIT, ENCODE_NO_LIMIT};
    Otlp__ExportTraceServiceRequest *request =
        encode_message(arena, &otlp__export_trace_service_request__descriptor);

    if (!request)
        return NULL;
    Otlp__ResourceSpans *group =
        ENCODE_APPEND(arena, request, resource_spans, &otlp__resource_spans__descriptor);
    if (!group)
        return NULL;
    Otlp__ScopeSpans *scope =
        ENCODE_APPEND(arena, group, scope_spans, &otlp__scope_spans__descriptor);
    if (!scope)
        return NULL;
    group->resource = encode_resource(arena, &span->resource);
    scope->scope = encode_scope(arena);
    add_span(arena, scope, span, limits ? limits : &none);
    return arena->failed ? NULL : &request->base;
}
