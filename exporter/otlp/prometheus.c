#include "exporter/otlp/prometheus.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "exporter/otlp/number.h"

/* Longer names are cut. */
struct name {
    char text[256];
};

static void append(struct name *name, char character)
{
    size_t length = strlen(name->text);

    if (length + 1 < sizeof(name->text))
        name->text[length] = character;
}

/* Appends the words of `text`, each after an underscore. */
static void append_words(struct name *name, const char *text)
{
    bool in_word = false;

    for (; *text; text++) {
        bool is_letter = isalnum((unsigned char)*text) || *text == ':';
        if (is_letter && !in_word)
            append(name, '_');
        if (is_letter)
            append(name, *text);
        in_word = is_letter;
    }
}

static char *find_word(struct name *name, const char *word)
{
    size_t length = strlen(word);

    for (char *at = name->text; (at = strchr(at, '_')); at++)
        if (strncmp(at + 1, word, length) == 0 && (!at[1 + length] || at[1 + length] == '_'))
            return at;
    return NULL;
}

static void move_word_to_end(struct name *name, const char *word)
{
    struct name rest = {0};

    for (char *at; (at = find_word(name, word));)
        memset(at + 1, '_', strlen(word));
    append_words(&rest, name->text);
    append_words(&rest, word);
    *name = rest;
}

/* A unit in braces is only a remark. */
static const char *unit_word(const char *unit)
{
    static const char *const words[][2] = {
        {"d", "days"},          {"h", "hours"},
        {"min", "minutes"},     {"s", "seconds"},
        {"ms", "milliseconds"}, {"us", "microseconds"},
        {"ns", "nanoseconds"},  {"By", "bytes"},
        {"KiBy", "kibibytes"},  {"MiBy", "mebibytes"},
        {"GiBy", "gibibytes"},  {"Hz", "hertz"},
        {"%", "percent"},       {"1", ""},
    };

    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (strcmp(unit, words[i][0]) == 0)
            return words[i][1];
    return strpbrk(unit, "{}") ? "" : unit;
}

static void append_unit(struct name *name, const char *unit)
{
    char base[32];
    const char *per = strchrnul(unit, '/');

    snprintf(base, sizeof(base), "%.*s", (int)(per - unit), unit);
    if (!find_word(name, unit_word(base)))
        append_words(name, unit_word(base));
    if (*per && !strpbrk(per, "{}")) {
        append_words(name, "per");
        append_words(name, strcmp(per, "/s") == 0 ? "second" : per);
    }
}

static struct name metric_name(const struct metric *metric)
{
    const char *unit = metric->unit ?: "";
    struct name name = {0};

    append_words(&name, metric->name);
    append_unit(&name, unit);
    if (metric->kind == METRIC_COUNTER)
        move_word_to_end(&name, "total");
    if (metric->kind == METRIC_GAUGE && strcmp(unit, "1") == 0)
        move_word_to_end(&name, "ratio");
    if (!isdigit((unsigned char)name.text[1]))
        memmove(name.text, name.text + 1, sizeof(name.text) - 1);
    return name;
}

static struct name label_name(const char *key)
{
    /* A name may not start with a digit, and two underscores are reserved. */
    bool needs_prefix = !isalpha((unsigned char)key[0]) &&
                        (isdigit((unsigned char)key[0]) || !key[0] || !isalnum((uint8_t)key[1]));
    struct name name = needs_prefix ? (struct name){"key_"} : (struct name){""};

    for (; *key; key++)
        if ((*key & 0xc0) != 0x80)
            append(&name, isalnum((unsigned char)*key) ? *key : '_');
    return name;
}

static void write_escaped(FILE *out, const char *text, const char *special)
{
    for (; *text; text++) {
        if (strchr(special, *text))
            putc('\\', out);
        putc(*text == '\n' ? 'n' : *text, out);
    }
}

static struct number_text number(double value)
{
    if (isnan(value))
        return (struct number_text){"NaN"};
    if (isinf(value))
        return value > 0 ? (struct number_text){"+Inf"} : (struct number_text){"-Inf"};
    return number_text_of(value);
}

static void write_label_value(FILE *out, const struct attr *attr)
{
    if (attr->type == ATTR_STRING)
        write_escaped(out, attr->string, "\\\"\n");
    else if (attr->type == ATTR_INT)
        fprintf(out, "%" PRId64, attr->integer);
    else if (attr->type == ATTR_DOUBLE)
        fputs(number(attr->real).text, out);
    else
        fputs(attr->boolean ? "true" : "false", out);
}

static bool has_label(const struct attr *attr, const struct name *label)
{
    return strcmp(label_name(attr->key).text, label->text) == 0;
}

/* Keys that become one name share a label, for a repeated label fails the whole scrape. */
static void write_label(FILE *out, const struct attrs *attrs, size_t index)
{
    struct name label = label_name(attrs->items[index].key);

    for (size_t i = 0; i < index; i++)
        if (has_label(&attrs->items[i], &label))
            return;
    fprintf(out, "%s%s=\"", index ? "," : "", label.text);
    write_label_value(out, &attrs->items[index]);
    for (size_t i = index + 1; i < attrs->count; i++) {
        if (!has_label(&attrs->items[i], &label))
            continue;
        putc(';', out);
        write_label_value(out, &attrs->items[i]);
    }
    putc('"', out);
}

/* What goes between the braces, to be freed; NULL without memory. */
static char *format_labels(const struct attrs *attrs)
{
    AUTO(free) char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);

    if (!out)
        return NULL;
    for (size_t i = 0; i < attrs->count; i++)
        write_label(out, attrs, i);
    bool failed = ferror(out);
    return fclose(out) != 0 || failed ? NULL : TAKE(text);
}

static void write_sample(FILE *out, const char *name, const char *suffix, const char *labels,
                         double value)
{
    fprintf(out, "%s%s%s%s%s %s\n", name, suffix, labels[0] ? "{" : "", labels,
            labels[0] ? "}" : "", number(value).text);
}

static void write_histogram(FILE *out, const char *name, const char *labels,
                            const struct metric *metric, const struct metric_point *point)
{
    uint64_t count = 0;

    for (size_t i = 0; i <= metric->bound_count; i++) {
        double bound = i < metric->bound_count ? metric->bounds[i] : INFINITY;
        count += point->buckets[i];
        fprintf(out, "%s_bucket{%s%sle=\"%s\"} %" PRIu64 "\n", name, labels, labels[0] ? "," : "",
                number(bound).text, count);
    }
    write_sample(out, name, "_sum", labels, point->value);
    write_sample(out, name, "_count", labels, (double)count);
}

static int write_metric(FILE *out, const struct metric *metric)
{
    static const char *const types[] = {
        [METRIC_COUNTER] = "counter", [METRIC_GAUGE] = "gauge", [METRIC_HISTOGRAM] = "histogram"};
    struct name name = metric_name(metric);

    if (metric->point_count == 0)
        return 0;
    fprintf(out, "# HELP %s ", name.text);
    write_escaped(out, metric->description ?: "", "\\\n");
    fprintf(out, "\n# TYPE %s %s\n", name.text, types[metric->kind]);
    for (size_t i = 0; i < metric->point_count; i++) {
        AUTO(free) char *labels = format_labels(&metric->points[i].attrs);
        if (!labels)
            return -ENOMEM;
        if (metric->kind == METRIC_HISTOGRAM)
            write_histogram(out, name.text, labels, metric, &metric->points[i]);
        else
            write_sample(out, name.text, "", labels, metric->points[i].value);
    }
    return 0;
}

int prometheus_write(const struct metric_set *metrics, FILE *out)
{
    struct metric_point resource = {.attrs = metrics->resource, .value = 1};
    struct metric target_info = {.name = "target_info",
                                 .description = "Target metadata",
                                 .kind = METRIC_GAUGE,
                                 .points = &resource,
                                 .point_count = 1};
    int result = write_metric(out, &target_info);

    for (size_t i = 0; result == 0 && i < metrics->count; i++)
        result = write_metric(out, &metrics->metrics[i]);
    return result == 0 && ferror(out) ? -EIO : result;
}
