#include "exporter/model/stack.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "exporter/base/text.h"

struct frame_text frame_text(const char *function, const char *file, int line)
{
    struct frame_text out;

    snprintf(out.text, sizeof(out.text), "%s (%s%s%.0d)", function, file, line ? ":" : "", line);
    return out;
}

static void mask_separators(char *text)
{
    while ((text = strpbrk(text, "~@:;")))
        *text = '?';
}

void stack_append(char stack[STACK_SIZE], const struct frame *frame)
{
    struct frame plain = *frame;
    size_t used = strlen(stack), room = STACK_SIZE - used;

    mask_separators(plain.function);
    mask_separators(plain.file);
    if ((size_t)snprintf(stack + used, room, "%s%s%s@%s:%d", used ? ";" : "",
                         plain.in_library ? "~" : "", plain.function, plain.file,
                         plain.line) >= room)
        stack[used] = '\0';
}

static const char *take_field(const char *text, const char *ends, char *out, size_t size)
{
    size_t length = strcspn(text, ends);

    text_clean(out, size, text, length);
    return text + length + (text[length] == ends[0]);
}

bool stack_next(const char **cursor, struct frame *ret_frame)
{
    const char *text = *cursor;
    char line[10];

    if (!text[0])
        return false;
    ret_frame->in_library = text[0] == '~';
    text = take_field(text + ret_frame->in_library, "@;", ret_frame->function, FRAME_FUNCTION_SIZE);
    text = take_field(text, ":;", ret_frame->file, FRAME_FILE_SIZE);
    *cursor = take_field(text, ";", line, sizeof(line));
    ret_frame->line = (int)strtol(line, NULL, 10);
    return true;
}

/* Libraries too make code from strings. A comprehension or a module says less than a function. */
static int merit_of(const struct frame *frame)
{
    return frame->in_library ? 1 : 2 + 2 * (frame->file[0] != '<') + (frame->function[0] != '<');
}

bool stack_own_frame(const char *stack, struct frame *ret_frame)
{
    struct frame frame;
    int best = 0;

    while (stack_next(&stack, &frame)) {
        if (merit_of(&frame) > best) {
            best = merit_of(&frame);
            *ret_frame = frame;
        }
    }
    return best;
}

void stack_shorten(char stack[STACK_SIZE], enum stack_detail detail)
{
    char kept[STACK_SIZE] = "";
    struct frame frame;
    bool has_own = stack_own_frame(stack, &frame) && !frame.in_library, is_inside = true;

    for (const char *cursor = stack;
         has_own && detail >= STACK_OWN_FRAMES && stack_next(&cursor, &frame);) {
        is_inside &= frame.in_library;
        if (is_inside)
            memset(kept, 0, sizeof(kept));
        if (!frame.in_library || detail == STACK_FROM_ENTRY)
            stack_append(kept, &frame);
    }
    if (detail != STACK_NONE && !kept[0] && stack_own_frame(stack, &frame))
        stack_append(kept, &frame);
    memcpy(stack, kept, STACK_SIZE);
}

json_t *stack_to_json(const char *stack)
{
    json_t *frames = json_array();
    struct frame frame;

    while (stack_next(&stack, &frame))
        json_array_append_new(frames, json_pack("{ss ss si sb}", "function", frame.function, "file",
                                                frame.file, "line", frame.line, "library",
                                                frame.in_library));
    return frames;
}
