/* What every rendering of a report says alike. */
#pragma once

#include "exporter/base/json_text.h"

/* The replica that the finding names, and any other with a large part in it: a straggler can move.
 */
bool report_marks_straggler(const json_t *report, const json_t *replica);

struct ending {
    char text[128];
};

/* How an attempt ended, as in "Error (status 137, SIGKILL)". Empty if that is not known. */
struct ending json_ending(const json_t *attempt);
