/* Finds the word that a typo was meant to be. */
#pragma once

#include <stddef.h>

/* Starts as {.typed = ...}. */
struct nearest {
    const char *typed;
    const char *best; /* NULL until a word is close enough */
    size_t distance;
};

/* Case, and the difference between - and _, count for nothing. */
void nearest_offer(struct nearest *nearest, const char *word);
