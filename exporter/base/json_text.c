#include "exporter/base/json_text.h"

#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include "exporter/base/text.h"

json_t *json_text(const char *format, ...)
{
    char text[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    TEXT_COPY(text, text);
    return json_string(text);
}

json_t *json_text_or_null(const char *text)
{
    return text[0] ? json_string(text) : json_null();
}

json_t *json_at(const json_t *json, const char *path)
{
    const char *end = strchrnul(path, '/');
    json_t *member = json_object_getn(json, path, end - path);

    return *end ? json_at(member, end + 1) : member;
}

const char *json_text_at(const json_t *json, const char *path)
{
    return json_string_value(json_at(json, path)) ?: "";
}

double json_number_at(const json_t *json, const char *path)
{
    return json_number_value(json_at(json, path));
}
