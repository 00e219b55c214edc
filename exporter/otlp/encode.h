/* Builds protobuf-c messages in an arena. They borrow from their input. NULL means no memory. */
#pragma once

#include "exporter/model/metric.h"
#include "proto/metrics.pb-c.h"
#include "proto/trace.pb-c.h"

struct otlp_span_limits {
    uint64_t attrs, events, links, event_attrs, link_attrs;
    uint64_t value_length; /* in characters */
};

struct otlp_metric_options {
    bool delta, exponential, exemplars;
};

/* `limits` is NULL to keep the whole span. */
const ProtobufCMessage *encode_span(struct arena *arena, const struct span *span,
                                    const struct otlp_span_limits *limits);

/* `count` points from `first`, numbered through all the metrics of the set. */
const ProtobufCMessage *encode_metrics(struct arena *arena, const struct metric_set *metrics,
                                       size_t first, size_t count,
                                       const struct otlp_metric_options *options);
size_t encode_count_points(const struct metric_set *metrics);
