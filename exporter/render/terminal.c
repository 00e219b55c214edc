#include "exporter/render/terminal.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "exporter/base/text.h"

static const char *set_variable(const char *name)
{
    const char *value = getenv(name);

    return value && value[0] ? value : NULL;
}

struct terminal terminal_of(FILE *out)
{
    const char *locale = set_variable("LC_ALL") ?: set_variable("LC_CTYPE") ?: set_variable("LANG") ?: "";

    return (struct terminal){out,
                             isatty(fileno(out)) && !set_variable("NO_COLOR") &&
                                 strcmp(set_variable("TERM") ?: "", "dumb") != 0,
                             strcasestr(locale, "utf") != NULL};
}

void terminal_style(const struct terminal *terminal, enum style style)
{
    static const char *const codes[] = {"0", "1", "2", "1;32", "1;31"};

    if (terminal->colour)
        fprintf(terminal->out, "\033[%sm", codes[style]);
}

/* The end of the first `*width` characters, and how many of them there are. */
static const char *advance(const char *text, int *width)
{
    int count = 0;

    for (; *text && (count < *width || (*text & 0xc0) == 0x80); text++)
        count += (*text & 0xc0) != 0x80;
    *width = count;
    return text;
}

void terminal_cell(const struct terminal *terminal, const char *text, int width)
{
    char clean[4 * TERMINAL_COLUMNS + 8];
    int length = sizeof(clean);

    TEXT_COPY(clean, text);
    advance(clean, &length);
    if (length <= width) {
        fprintf(terminal->out, "%s%*s", clean, width - length, "");
        return;
    }
    /* Names that are alike differ at their ends. */
    int head = width / 3, before_tail = length - (width - head - 1);
    fprintf(terminal->out, "%.*s~%s", (int)(advance(clean, &head) - clean), clean,
            advance(clean, &before_tail));
}

void terminal_wrap(const struct terminal *terminal, enum style style, const char *prefix,
                   const char *format, ...)
{
    int indent = (int)strlen(prefix);
    char text[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    TEXT_COPY(text, text);
    const char *line = text;
    do {
        int width = TERMINAL_COLUMNS - indent;
        const char *end = advance(line, &width);
        const char *space = *end ? memrchr(line, ' ', end - line + 1) : NULL;

        end = space && space > line ? space : end;
        if (style != STYLE_PLAIN)
            terminal_style(terminal, style);
        fprintf(terminal->out, "%*s%.*s", indent, line == text ? prefix : "", (int)(end - line),
                line);
        if (style != STYLE_PLAIN)
            terminal_style(terminal, STYLE_PLAIN);
        fputc('\n', terminal->out);
        line = end + (*end == ' ');
    } while (*line);
}

void terminal_heading(const struct terminal *terminal, const char *title)
{
    fputc('\n', terminal->out);
    terminal_wrap(terminal, STYLE_BOLD, "", "%s", title);
}

void terminal_level(const struct terminal *terminal, double share)
{
    static const char *const blocks[] = {"\u00b7", "\u2581", "\u2582", "\u2583", "\u2584",
                                         "\u2585", "\u2586", "\u2587", "\u2588"};
    int level = share < 0.03 ? 0 : (int)ceil(fmin(share, 1) * 8);

    if (terminal->unicode)
        fputs(blocks[level], terminal->out);
    else
        fputc("._-=+*%##"[level], terminal -> out);
}
