/* Where CPython keeps what the probe reads, on 64-bit machines. */
#pragma once

#include <linux/types.h>

#define OBJECT_TYPE_AT 8
#define OBJECT_SIZE_AT 16
#define TYPE_SIZE_AT 32
#define STRING_STATE_AT 32
#define BYTES_DATA_AT 32
#define STATE_INTERPRETER_AT 16
#define TYPE_NEXT_AT 224
#define ITERATOR_POSITION_AT 16
#define DICT_VERSION_AT 24
#define OLD_FRAME_STACK_AT 64
#define NOT_NESTED 0xffff

struct python_layout {
    __u16 minor_version;
    __u16 thread_id, frame, nested_frame; /* in a thread's state */
    __u16 previous, code, instruction;    /* in a frame */
    __u16 file, name, first_line, line_table, code_size;
    __u16 frame_size;                 /* before 3.11, when frames were objects */
    __u16 ascii_text, wide_text;      /* in a string */
    __u16 collecting;                 /* in the interpreter */
    __u16 globals, locals, variables; /* in a frame; its value stack follows the variables */
};

/* 3.8 is read as 3.9. It has zeros where 3.9 says that it is collecting garbage. */
static const struct python_layout python_layouts[] = {
    {9, 176, 24, NOT_NESTED, 24, 32, 104, 104, 112, 40, 120, 176, 368, 48, 72, 816, 48, 56, 360},
    {10, 176, 24, NOT_NESTED, 24, 32, 96, 104, 112, 40, 120, 176, 360, 48, 72, 816, 48, 56, 352},
    {11, 152, 56, 8, 48, 32, 56, 112, 120, 72, 136, 184, 0, 48, 72, 848, 8, 24, 72},
    {12, 136, 56, 0, 8, 0, 56, 112, 120, 68, 136, 192, 0, 40, 56, 312, 24, 40, 72},
    {13, 152, 72, NOT_NESTED, 8, 0, 56, 112, 120, 68, 136, 200, 0, 40, 56, 7600, 24, 40, 72},
    {14, 152, 72, NOT_NESTED, 8, 0, 56, 112, 120, 68, 136, 208, 0, 40, 56, 7600, 24, 40, 80},
};

#define PYTHON_LAYOUTS (sizeof(python_layouts) / sizeof(python_layouts[0]))
