/* Turns the probe's raw Python frames into places. All that it is given is untrusted. */
#pragma once

#include "bpf/wall.h"
#include "exporter/model/history.h"
#include "exporter/model/phase_rule.h"

enum { PYTHON_MAX_CODES = 8192, PYTHON_MAX_BYTES = 4 << 20 };

/* Starts as {0}, or with its rules. */
struct python_codes {
    const struct phase_rules *own_rules;
    bool withholds_names;
    struct python_code *codes;
    size_t bytes;
};

/* `size` is that of the sample as it was sent. False if there are too many: forget them all. */
bool python_codes_add(struct python_codes *codes, const struct code_sample *sample, size_t size);
void python_codes_forget(struct python_codes *codes);
/* NULL if none of the frames is known. The caller drops it. */
struct place *python_place(const struct python_codes *codes, const struct python_frame *frames,
                           size_t count);
/* One turn of a loop. False for a loop that cannot be a run's steps, such as a loader's. */
bool python_loop_of(const struct python_codes *codes, const struct turn_sample *turn,
                    struct python_loop *ret_loop);
