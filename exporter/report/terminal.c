#include "exporter/report/terminal.h"

#include <stdarg.h>
#include <string.h>

#include "exporter/base/text.h"

enum { LABEL_WIDTH = 12, INDENT = 2 + LABEL_WIDTH + 1 };

/* The end of the first `*width` characters, and how many of them there are. */
static const char *advance(const char *text, int *width)
{
    int count = 0;

    for (; *text && (count < *width || (*text & 0xc0) == 0x80); text++)
        count += (*text & 0xc0) != 0x80;
    *width = count;
    return text;
}

void terminal_cell(FILE *out, const char *text, int width)
{
    int used = width;

    if (*advance(text, &used)) {
        used = width - 1;
        fprintf(out, "%.*s~", (int)(advance(text, &used) - text), text);
    } else {
        fprintf(out, "%s%*s", text, width - used, "");
    }
}

void terminal_item(FILE *out, const char *label, const char *format, ...)
{
    char text[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    TEXT_COPY(text, text);
    fputs("  ", out);
    terminal_cell(out, label, LABEL_WIDTH);
    for (const char *line = text; line == text || *line;) {
        int width = TERMINAL_COLUMNS - INDENT;
        const char *end = advance(line, &width);
        const char *space = *end ? memrchr(line, ' ', end - line + 1) : NULL;

        end = space && space > line ? space : end;
        fprintf(out, "%*s%.*s\n", line == text ? 1 : INDENT, "", (int)(end - line), line);
        if (!*end)
            break;
        line = end + (*end == ' ');
    }
}
