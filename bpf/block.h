#pragma once

#include "bpf/shared.h"

/* A tally's kind. Its detail is the disk's sequence number, and its label the disk's name. */
enum block_op { BLOCK_READ, BLOCK_WRITE, BLOCK_FLUSH, BLOCK_OPS };

enum block_value {
    BLOCK_BYTES,
    /* The time before and after the driver got the request, or all of it where that is not known.
     */
    BLOCK_QUEUE_NS,
    BLOCK_DEVICE_NS,
    BLOCK_UNSPLIT_NS,
    BLOCK_ERRORS,
};

struct block_event {
    struct event_header header;
    char disk[COMM_SIZE];
    __u64 queue_ns;
    __u32 bytes;
    __u8 op;
    __u8 failed;
    __u8 split_known;
};
