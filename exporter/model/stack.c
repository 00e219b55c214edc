#include "exporter/model/stack.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "exporter/base/cleanup.h"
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

size_t stack_depth(const char *stack)
{
    size_t depth = stack[0] != '\0';

    for (; (stack = strchr(stack, ';')); stack++)
        depth++;
    return depth;
}

/* The outermost `count` frames, or all that there are. */
static const char *outer_frames(const char *stack, size_t count)
{
    for (size_t depth = stack_depth(stack); depth > count; depth--) {
        stack = strchrnul(stack, ';');
        stack += *stack == ';';
    }
    return stack;
}

void stack_shorten(char stack[STACK_SIZE], enum stack_detail detail)
{
    char kept[STACK_SIZE] = "";
    struct frame frame;

    if (detail == STACK_CALLERS)
        snprintf(kept, sizeof(kept), "%s", outer_frames(stack, stack_depth(stack) - 1));
    for (const char *cursor = stack; detail == STACK_OWN_FRAMES && stack_next(&cursor, &frame);)
        if (!frame.in_library)
            stack_append(kept, &frame);
    if (detail != STACK_CALLERS && !kept[0] && stack_own_frame(stack, &frame))
        stack_append(kept, &frame);
    memcpy(stack, kept, STACK_SIZE);
}

void stack_abridge(char stack[STACK_SIZE], const char *previous)
{
    size_t shared = stack_depth(stack);

    while (shared && strcmp(outer_frames(stack, shared), outer_frames(previous, shared)) != 0)
        shared--;
    size_t kept = outer_frames(stack, shared) - stack;
    if (shared)
        snprintf(stack + kept, STACK_SIZE - kept, "+%zu", shared);
}

void stack_restore(char stack[STACK_SIZE], const char *previous)
{
    char *last = stack + (outer_frames(stack, 1) - stack);
    size_t room = STACK_SIZE - (last - stack);

    if (last[0] != '+' || strchr(last, '@'))
        return;
    const char *shared = outer_frames(previous, strtoul(last + 1, NULL, 10));
    memset(last, 0, room);
    text_clean(last, room, shared, SIZE_MAX);
}

int stack_compare_callers(const char *a, const char *b)
{
    size_t i = strlen(a), j = strlen(b);

    for (; i && j; i--, j--)
        if (a[i - 1] != b[j - 1])
            return COMPARE((unsigned char)a[i - 1], (unsigned char)b[j - 1]);
    return COMPARE(i, j);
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
