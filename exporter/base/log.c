#include "exporter/base/log.h"

#include <errno.h>
#include <stdarg.h>

#include "exporter/base/text.h"

static _Atomic enum log_level threshold = LOG_LEVEL_INFO;

void log_set_level(enum log_level level)
{
    threshold = level;
}

bool log_enabled(enum log_level level)
{
    return level <= threshold;
}

void log_write(enum log_level level, const char *format, ...)
{
    static const char *const prefixes[] = {"", "warning: ", "", "debug: "};
    char raw[1024], clean[sizeof(raw)];
    int saved_errno = errno;
    va_list arguments;

    if (!log_enabled(level))
        return;
    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);
    text_clean(clean, sizeof(clean), raw, sizeof(raw));
    fprintf(stderr, "runprobe: %s%s\n", prefixes[level], clean);
    errno = saved_errno;
}
