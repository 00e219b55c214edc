#include "exporter/model/span_name.h"

#include <ctype.h>
#include <string.h>

enum { MAX_NAMED_INDEX = 63 };

static const char *const roles[] = {"master",   "worker", "chief",     "ps",   "evaluator",
                                    "launcher", "head",   "scheduler", "node", "replica"};

void span_name_make(const struct attrs *attrs, char name[SPAN_NAME_SIZE])
{
    const char *role = attrs_string(attrs, "ml.replica.role"), *known = role[0] ? "replica" : "run";
    const char *symptom = attrs_string(attrs, "runprobe.symptom");
    int64_t index = attrs_int(attrs, "ml.replica.index", -1);
    char number[16] = "";

    for (size_t i = 0; i < ARRAY_SIZE(roles); i++)
        known = strcasecmp(role, roles[i]) == 0 ? roles[i] : known;
    if (index > MAX_NAMED_INDEX)
        snprintf(number, sizeof(number), "-%d+", MAX_NAMED_INDEX + 1);
    else if (index >= 0)
        snprintf(number, sizeof(number), "-%d", (int)index);
    /* No "ok": a viewer titles the whole trace with its first span's name. */
    snprintf(name, SPAN_NAME_SIZE, "%s%s%s%s", known, number, symptom[0] ? ": " : "", symptom);
}

static bool starts_with_word(const char *name, const char *word)
{
    return strcspn(name, "-:") == strlen(word) && strncmp(name, word, strlen(word)) == 0;
}

int span_name_index(const char *name)
{
    bool known = starts_with_word(name, "run") || strcmp(name, ENTRY_SPAN_NAME) == 0;
    char *rest = (char *)name + strcspn(name, "-:");
    unsigned long index = 0;

    for (size_t i = 0; i < ARRAY_SIZE(roles); i++)
        known |= starts_with_word(name, roles[i]);
    if (rest[0] == '-' && isdigit((unsigned char)rest[1])) {
        index = strtoul(rest + 1, &rest, 10);
        rest += rest[0] == '+';
    }
    return known && index <= MAX_NAMED_INDEX + 1 && (!rest[0] || strncmp(rest, ": ", 2) == 0)
               ? (int)index
               : -1;
}
