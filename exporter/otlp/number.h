#pragma once

#include <stdio.h>
#include <stdlib.h>

struct number_text {
    char text[32];
};

/* A finite double in few digits that read back as exactly the same value. */
static inline struct number_text number_text_of(double value)
{
    struct number_text out;

    for (int digits = 15; digits <= 17; digits++) {
        snprintf(out.text, sizeof(out.text), "%.*g", digits, value);
        if (strtod(out.text, NULL) == value)
            break;
    }
    return out;
}
