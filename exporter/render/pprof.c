#include <errno.h>
#include <string.h>

#include "exporter/base/arena.h"
#include "exporter/base/clock.h"
#include "exporter/base/gzip.h"
#include "exporter/render/profile_files.h"
#include "exporter/report/facts.h"
#include "exporter/report/profile.h"
#include "proto/profile.pb-c.h"

enum { MAPPING_ID = 1, MAX_LABELS = 4 };

/* Each message stands beside what it points to. */
struct place {
    Pprof__Location location;
    Pprof__Line line, *lines[1];
    Pprof__Function function;
};

struct weighed_stack {
    Pprof__Sample sample;
    uint64_t location_ids[PROFILE_MAX_DEPTH];
    int64_t ns;
    Pprof__Label label[MAX_LABELS], *labels[MAX_LABELS];
};

struct builder {
    struct arena *arena;
    Pprof__Profile profile;
};

/* Adds a pointer to one of the profile's lists. */
#define APPEND(builder, list, item)                                                                \
    do {                                                                                           \
        Pprof__Profile *into = &(builder)->profile;                                                \
        void *grown = arena_grow((builder)->arena, into->list, into->n_##list, sizeof(void *));    \
        if (grown) {                                                                               \
            into->list = grown;                                                                    \
            into->list[into->n_##list++] = (item);                                                 \
        }                                                                                          \
    } while (0)

static int64_t string_index(struct builder *builder, const char *text)
{
    size_t i = 0;

    while (i < builder->profile.n_string_table &&
           strcmp(builder->profile.string_table[i], text) != 0)
        i++;
    if (i == builder->profile.n_string_table)
        APPEND(builder, string_table, (char *)text);
    return (int64_t)i;
}

/* Readers merge the locations and functions that are alike. */
static uint64_t add_location(struct builder *builder, const struct profile_frame *frame)
{
    struct place *place = arena_alloc(builder->arena, sizeof(*place));
    uint64_t id = builder->profile.n_location + 1;

    if (!place)
        return 0;
    *place = (struct place){
        PPROF__LOCATION__INIT, PPROF__LINE__INIT, {&place->line}, PPROF__FUNCTION__INIT};
    place->location.id = place->line.function_id = place->function.id = id;
    place->location.mapping_id = MAPPING_ID;
    place->location.line = place->lines;
    place->location.n_line = 1;
    place->line.line = frame->line;
    place->function.name = string_index(builder, frame->function);
    place->function.filename = string_index(builder, frame->file);
    APPEND(builder, location, &place->location);
    APPEND(builder, function, &place->function);
    return id;
}

static void add_label(struct builder *builder, struct weighed_stack *stack, const char *key,
                      const char *value)
{
    Pprof__Label *label = &stack->label[stack->sample.n_label];

    if (!value[0])
        return;
    pprof__label__init(label);
    label->key = string_index(builder, key);
    label->str = string_index(builder, value);
    stack->labels[stack->sample.n_label++] = label;
}

static void add_sample(struct builder *builder, const struct profile_sample *sample)
{
    struct weighed_stack *stack = arena_alloc(builder->arena, sizeof(*stack));

    if (!stack)
        return;
    pprof__sample__init(&stack->sample);
    stack->ns = (int64_t)sample->ns;
    stack->sample.value = &stack->ns;
    stack->sample.n_value = 1;
    stack->sample.location_id = stack->location_ids;
    stack->sample.label = stack->labels;
    for (size_t i = sample->depth; i-- > 0;)
        stack->location_ids[stack->sample.n_location_id++] =
            add_location(builder, &sample->frames[i]);
    add_label(builder, stack, "class", wall_class_names[sample->class]);
    add_label(builder, stack, "phase", sample->phase);
    add_label(builder, stack, "thread", sample->thread);
    add_label(builder, stack, "peer", sample->peer);
    APPEND(builder, sample, &stack->sample);
}

static int write_message(struct arena *arena, const Pprof__Profile *profile, FILE *out)
{
    size_t size = pprof__profile__get_packed_size(profile);
    uint8_t *bytes = arena_alloc(arena, size);

    if (arena->failed)
        return -ENOMEM;
    AUTO(free) void *packed = gzip_compress(bytes, pprof__profile__pack(profile, bytes), &size);
    if (!packed)
        return -ENOMEM;
    return fwrite(packed, 1, size, out) != size || fflush(out) != 0 ? -EIO : 0;
}

int report_write_pprof(const json_t *report, FILE *out)
{
    AUTO_ARENA arena = {0};
    AUTO_PROFILE profile = {0};
    struct builder builder = {&arena, PPROF__PROFILE__INIT};
    Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;
    Pprof__Mapping mapping = PPROF__MAPPING__INIT;
    int result = profile_make(report, &profile);

    if (result < 0)
        return result;
    string_index(&builder, "");
    type.type = string_index(&builder, "wall");
    type.unit = string_index(&builder, "nanoseconds");
    APPEND(&builder, sample_type, &type);
    /* Without a mapping that has its names, pprof looks for a program to take them from. */
    mapping.id = MAPPING_ID;
    mapping.filename = string_index(&builder, json_text_at(report, "run/id"));
    mapping.has_functions = true;
    APPEND(&builder, mapping, &mapping);
    builder.profile.time_nanos = (int64_t)ns_of(time_at(report, "run/start"));
    builder.profile.duration_nanos = (int64_t)ns_of(json_number_at(report, "run/duration_s"));
    for (size_t i = 0; i < profile.count; i++)
        add_sample(&builder, &profile.samples[i]);
    return write_message(&arena, &builder.profile, out);
}
