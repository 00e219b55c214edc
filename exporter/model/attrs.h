/* Attributes of spans, events, resources and metric points, held in an arena. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "exporter/base/arena.h"

enum attr_type { ATTR_STRING, ATTR_INT, ATTR_DOUBLE, ATTR_BOOL };

struct attr {
    const char *key;
    enum attr_type type;
    union {
        const char *string;
        int64_t integer;
        double real;
        bool boolean;
    };
};

/* Starts as {0}. Keys are unique: setting one again replaces its value. */
struct attrs {
    struct attr *items;
    size_t count;
};

/* Keys and strings are copied through text_clean(). NULL and empty strings are left out. */
void attrs_set(struct arena *arena, struct attrs *attrs, const struct attr *attr);
void attrs_set_string(struct arena *arena, struct attrs *attrs, const char *key, const char *value);
void attrs_set_int(struct arena *arena, struct attrs *attrs, const char *key, int64_t value);
void attrs_set_double(struct arena *arena, struct attrs *attrs, const char *key, double value);
void attrs_set_bool(struct arena *arena, struct attrs *attrs, const char *key, bool value);
void attrs_set_all(struct arena *arena, struct attrs *attrs, const struct attrs *source);

const struct attr *attrs_find(const struct attrs *attrs, const char *key);
/* "" when absent or not a string. */
const char *attrs_string(const struct attrs *attrs, const char *key);
/* An integer or a double; `otherwise` when absent or of another type. */
double attrs_number(const struct attrs *attrs, const char *key, double otherwise);
int64_t attrs_int(const struct attrs *attrs, const char *key, int64_t otherwise);
bool attrs_bool(const struct attrs *attrs, const char *key);
