/* Requests to Jaeger's v3 HTTP API, and what one source learns from them. */
#pragma once

#include "exporter/remote/source.h"

enum { JAEGER_CLOCK_SKEW_S = 3600 };

/* A service under which runs may have been recorded. A search must name one. */
struct jaeger_service {
    const char *name;
    bool is_shared;          /* with an application */
    const char **operations; /* the span names that a run has in few of its traces */
    size_t operation_count;
    bool filter_tried, reach_tried;
};

struct jaeger {
    struct jaeger_service *services;
    size_t service_count;
    bool services_listed;
    bool ignores_attributes; /* as before 2.19 */
    bool has_short_reach;    /* it holds spans that it does not give by their trace's id */
    bool cannot_try_reach, warned_of_reach;
    struct jaeger_clue *clues;
    struct arena arena;
};

struct jaeger_attribute {
    const char *key, *value; /* left out if either is NULL */
};

struct jaeger_query {
    const char *service, *operation; /* the second is optional */
    uint64_t from_s, to_s;           /* of a span's start */
    uint64_t least_duration_s;
    struct jaeger_attribute attributes[2];
    size_t depth;

    /* Gets every span of each trace that has a match. A deeper search repeats them. */
    span_visitor visitor;
    void *context;
    bool (*has_enough)(void *context);
};

/* Visits no span if Jaeger has no such trace. */
int jaeger_get_trace(const struct remote_source *remote, const struct trace_id *trace,
                     span_visitor visitor, void *context, struct error *error);
/*
 * Goes deeper until the query has enough or has seen every match; with no has_enough(), it asks
 * once. Fails with -EMSGSIZE if a reply cannot hold that many.
 */
int jaeger_find_traces(const struct remote_source *remote, struct jaeger_query query,
                       struct error *error);

/* NULL without memory. The pointer lasts until the next call. */
struct jaeger_service *jaeger_add_service(struct jaeger *jaeger, const char *name);
/* Adds each service that has spans named as ours are. */
int jaeger_list_services(const struct remote_source *remote, struct error *error);
/* Sets `ignores_attributes`, if the service has any span by which to tell. */
int jaeger_try_filter(const struct remote_source *remote, struct jaeger_service *service,
                      struct error *error);
