/* What differs between two runs besides where their time went. */
#pragma once

#include <jansson.h>

/* An array of "what", "this" and "other", all as people read them. */
json_t *compare_facts(const json_t *report, const json_t *other);
