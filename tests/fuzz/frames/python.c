/* A workload chooses every byte of its code objects, and every instruction offset. */
#include "exporter/frames/python.h"

#include <sys/param.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void fill(void *out, size_t out_size, const uint8_t *data, size_t size, size_t shift)
{
    for (size_t i = 0; i < out_size; i++)
        ((uint8_t *)out)[i] = data[(i + shift) % size];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { CODES = 4 };
    static struct code_sample sample;
    struct python_frame frames[2 * CODES];
    struct python_codes codes = {0};

    if (size < 8)
        return 0;
    size_t sent = offsetof(struct code_sample, line_table) + MIN(size, LINE_TABLE_SIZE);
    fill(frames, sizeof(frames), data, size, 0);
    for (size_t i = 0; i < CODES; i++) {
        fill(&sample, sent, data, size, i);
        sample.code = frames[i].code = frames[CODES + i].code = i;
        sample.minor_version = 9 + i;
        sample.name.width = sample.file.width = data[i] % 5;
        sample.file.length = data[CODES + i];
        frames[i].instruction %= 4096;
        python_codes_add(&codes, &sample, sent);
    }
    struct place *place = python_place(&codes, frames, ARRAY_SIZE(frames));
    json_auto_t *stack = stack_to_json(place ? place->stack : "");
    json_t *frame;
    size_t at;
    if (place && json_array_size(stack) == 0)
        abort();
    json_array_foreach (stack, at, frame)
        if (!json_object_get(frame, "library"))
            abort();
    place_drop(place);
    python_codes_forget(&codes);
    return 0;
}
