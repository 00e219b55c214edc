#include "exporter/base/nearest.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

enum { MAX_WORD = 48, PART_DISTANCE = 2, MIN_PART = 3 };

static void fold(char out[MAX_WORD + 1], const char *word)
{
    size_t length = strnlen(word, MAX_WORD);

    for (size_t i = 0; i < length; i++)
        out[i] = word[i] == '-' ? '_' : tolower((unsigned char)word[i]);
    out[length] = '\0';
}

/* Insertions, deletions, changes and swaps of neighbours. */
static size_t edit_distance(const char *a, const char *b)
{
    uint8_t cost[MAX_WORD + 1][MAX_WORD + 1] = {0};
    size_t rows = strlen(a), columns = strlen(b);

    for (size_t i = 0; i <= MAX_WORD; i++)
        cost[i][0] = cost[0][i] = i;
    for (size_t i = 1; i <= rows; i++) {
        for (size_t j = 1; j <= columns; j++) {
            int least = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            least = MIN(least, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                least = MIN(least, cost[i - 2][j - 2] + 1);
            cost[i][j] = least;
        }
    }
    return cost[rows][columns];
}

void nearest_offer(struct nearest *nearest, const char *word)
{
    char typed[MAX_WORD + 1], offered[MAX_WORD + 1];

    fold(typed, nearest->typed);
    fold(offered, word);
    size_t length = strlen(typed), distance = edit_distance(typed, offered);
    size_t allowed = length / 4 + 1;
    /* An abbreviation, or a key without its section. */
    if (length >= MIN_PART && strstr(offered, typed))
        distance = MIN(distance, MIN(allowed, PART_DISTANCE));
    if (distance <= allowed && (!nearest->best || distance < nearest->distance)) {
        nearest->best = word;
        nearest->distance = distance;
    }
}
