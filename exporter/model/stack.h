/*
 * A few frames of a Python stack as one text, innermost first:
 * "~recv@socket.py:7;fetch@data.py:41". A library's frame begins with "~".
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

enum { STACK_SIZE = 512, FRAME_FUNCTION_SIZE = 48, FRAME_FILE_SIZE = 64 };

struct frame {
    char function[FRAME_FUNCTION_SIZE], file[FRAME_FILE_SIZE];
    int line;
    bool in_library;
};

struct frame_text {
    char text[FRAME_FUNCTION_SIZE + FRAME_FILE_SIZE + 16];
};

/* "fetch (data.py:41)", or "fetch (data.py)" where the line is 0. */
struct frame_text frame_text(const char *function, const char *file, int line);
/* Leaves out a frame that does not fit. */
void stack_append(char stack[STACK_SIZE], const struct frame *frame);
/* Reads the frame at `*cursor` and moves past it. False at the end. */
bool stack_next(const char **cursor, struct frame *ret_frame);
/* The user's own innermost frame, or else the innermost. False for an empty stack. */
bool stack_own_frame(const char *stack, struct frame *ret_frame);

size_t stack_depth(const char *stack);

enum stack_detail {
    STACK_OWN_FRAME,
    STACK_OWN_FRAMES,
    STACK_CALLERS, /* all but the innermost */
};

/* Leaves zeros after the text, as stack_restore() does. */
void stack_shorten(char stack[STACK_SIZE], enum stack_detail detail);
/* Writes the outer frames that it shares with `previous` as their number: "fetch@data.py:41;+3". */
void stack_abridge(char stack[STACK_SIZE], const char *previous);
void stack_restore(char stack[STACK_SIZE], const char *previous);
/* An order in which stacks with the same callers are neighbours. */
int stack_compare_callers(const char *a, const char *b);

json_t *stack_to_json(const char *stack);
