#include "exporter/base/error.h"

#include <stdarg.h>

void error_format(struct error *error, const char *format, ...)
{
    /* Through a copy, so that a caller can quote the error that it is wrapping. */
    struct error formatted;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(formatted.text, sizeof(formatted.text), format, arguments);
    va_end(arguments);
    if (error)
        *error = formatted;
}
