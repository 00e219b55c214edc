/* A report's wall account as stacks: the loop's frames, and then those of the chain's end. */
#pragma once

#include "exporter/base/json_text.h"
#include "exporter/model/quantities.h"
#include "exporter/model/stack.h"

enum { PROFILE_MAX_DEPTH = 64 };

/* A frame with no file is a mark in brackets: a thread, a native library, or a wait. */
struct profile_frame {
    char function[136], file[FRAME_FILE_SIZE];
    int line;
    bool is_own;
};

struct profile_sample {
    enum wall_class class;
    const char *phase, *thread, *peer; /* "" for none; they live in the report */
    uint64_t ns;
    size_t depth;
    struct profile_frame frames[PROFILE_MAX_DEPTH]; /* outermost first */
};

/* The samples add up to the observed time. They are in order of their frames. */
struct profile {
    struct profile_sample *samples;
    size_t count;
    uint64_t ns;
};

/* Fails with -ENODATA if the report has no wall account, or with -ENOMEM. */
int profile_make(const json_t *report, struct profile *ret_profile);
void profile_done(struct profile *profile);
#define AUTO_PROFILE __attribute__((cleanup(profile_done))) struct profile

int profile_frame_compare(const struct profile_frame *a, const struct profile_frame *b);

struct profile_text {
    char text[sizeof(struct profile_frame) + 16];
};

/* "fetch (data.py:41)", or the mark. */
struct profile_text profile_frame_text(const struct profile_frame *frame);
/* The user's own innermost frame, or else a library's. NULL for a sample with neither. */
const struct profile_frame *profile_own_frame(const struct profile_sample *sample);
/* "waiting for 10.0.0.7:9000", "computing". */
struct profile_text profile_activity(enum wall_class class, const char *peer);
