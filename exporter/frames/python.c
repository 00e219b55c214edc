#include "exporter/frames/python.h"

#include <sys/param.h>
#include <utf8proc.h>
#include <zlib.h>

#include "exporter/base/text.h"
#include "exporter/frames/line_table.h"
#include "exporter/frames/module_path.h"
#include "exporter/frames/phases.h"

enum { UTF8_SIZE = 2 * CODE_TEXT_SIZE + 1, ROOM_FOR_TWO_FRAMES = 128 };

struct python_code {
    uint64_t key;
    struct frame frame;
    struct meaning meaning;
    bool is_plumbing; /* it only starts a thread or a program */
    /* From the stacks that it was seen in. */
    uint8_t training;
    bool is_part_of_a_step;
    uint32_t hash;
    struct line_table lines;
    UT_hash_handle hh;
    uint8_t line_bytes[];
};

static void to_utf8(const struct code_text *text, char out[UTF8_SIZE])
{
    size_t width = text->width == 2 || text->width == 4 ? text->width : 1, used = 0;

    for (size_t i = 0; i < MIN(text->length, CODE_TEXT_SIZE / width); i++) {
        int32_t point = 0;
        memcpy(&point, &text->characters[i * width], width);
        used += utf8proc_encode_char(utf8proc_codepoint_valid(point) ? point : '?',
                                     (uint8_t *)out + used);
    }
    out[used] = '\0';
}

static void name_code(struct python_code *code, const struct python_codes *codes,
                      const struct code_sample *sample)
{
    char function[UTF8_SIZE], path[UTF8_SIZE];

    to_utf8(&sample->name, function);
    to_utf8(&sample->file, path);
    const char *module = module_path(path, &code->frame.in_library);
    code->meaning = meaning_of_function(codes->own_rules, module, code->frame.in_library, function);
    code->is_plumbing =
        strcmp(module, "<shim>") == 0 ||
        (strcmp(module, "threading.py") == 0 &&
         (text_starts_with(function, "_bootstrap") || strcmp(function, "run") == 0));
    while (strlen(module) >= FRAME_FILE_SIZE && strchr(module, '/'))
        module = strchr(module, '/') + 1;
    TEXT_COPY(code->frame.function, function);
    TEXT_COPY(code->frame.file, module);
}

static struct python_code *find_code(const struct python_codes *codes, uint64_t key)
{
    struct python_code *code = NULL;

    HASH_FIND(hh, codes->codes, &key, sizeof(key), code);
    return code;
}

bool python_codes_add(struct python_codes *codes, const struct code_sample *sample, size_t size)
{
    size_t head_size = offsetof(struct code_sample, line_table);

    if (size < head_size || size > sizeof(*sample) || find_code(codes, sample->code))
        return true;
    if (HASH_COUNT(codes->codes) >= PYTHON_MAX_CODES || codes->bytes >= PYTHON_MAX_BYTES)
        return false;
    size_t table_size = size - head_size;
    struct python_code *code = calloc(1, sizeof(*code) + table_size);
    if (!code)
        return false;
    code->key = sample->code;
    code->hash = crc32(sample->first_line, sample->line_table, table_size);
    name_code(code, codes, sample);
    memcpy(code->line_bytes, sample->line_table, table_size);
    code->lines = (struct line_table){code->line_bytes, table_size, sample->minor_version,
                                      sample->first_line, table_size == LINE_TABLE_SIZE};
    HASH_ADD(hh, codes->codes, key, sizeof(code->key), code);
    if (!code->hh.tbl) {
        free(code);
        return false;
    }
    codes->bytes += sizeof(*code) + table_size;
    return true;
}

void python_codes_forget(struct python_codes *codes)
{
    struct python_code *code = codes->codes;

    HASH_CLEAR(hh, codes->codes);
    while (code)
        free(TAKE_OR(code, code->hh.next));
    codes->bytes = 0;
}

struct known_frame {
    struct python_code *code;
    int64_t instruction;
};

/*
 * Of a stack of any depth: the innermost frame, the library's that the user's code called, and the
 * outermost. Between them, while there is room: the user's own, and those that begin a phase.
 */
static void condense(const struct known_frame *frames, size_t count, char stack[STACK_SIZE])
{
    size_t first_own = 0, begins[PHASES] = {0};

    for (size_t i = 0; i < count; i++)
        begins[frames[i].code->meaning.phase] = i;
    while (first_own < count && frames[first_own].code->frame.in_library)
        first_own++;
    for (size_t i = 0; i < count; i++) {
        struct frame frame = frames[i].code->frame;
        enum phase phase = frames[i].code->meaning.phase;
        bool recurses = i && frames[i].code == frames[i - 1].code &&
                        frames[i].instruction == frames[i - 1].instruction;
        bool is_telling = frame.in_library ? phase != PHASE_OTHER && i == begins[phase] : !recurses;
        bool is_kept = i == 0 || i + 1 == first_own || i == first_own ||
                       (is_telling && strlen(stack) < STACK_SIZE - ROOM_FOR_TWO_FRAMES);

        if (!is_kept && i + 1 < count)
            continue;
        frame.line = line_table_find(&frames[i].code->lines, frames[i].instruction);
        stack_append(stack, &frame);
    }
}

static void learn_parts(const struct known_frame *frames, size_t count)
{
    enum training training = TRAINS_NOT;
    bool is_part = false;

    for (const struct known_frame *frame = frames; frame < frames + count; frame++) {
        const struct meaning *meaning = &frame->code->meaning;

        if (meaning->phase == PHASE_OPTIMIZER)
            training = TRAINS_OPTIMIZER;
        else if (meaning->phase == PHASE_BACKWARD || meaning->traits & TRAIT_TRAINS)
            training = MAX(training, TRAINS_BACKWARD);
        frame->code->training = MAX(frame->code->training, training);
    }
    for (size_t i = count; i-- > 0;) {
        enum phase phase = frames[i].code->meaning.phase;

        is_part |= phase != PHASE_OTHER && phase != PHASE_IMPORT && phase != PHASE_EVAL;
        frames[i].code->is_part_of_a_step = is_part;
    }
}

bool python_loop_of(const struct python_codes *codes, const struct turn_sample *turn,
                    struct python_loop *ret_loop)
{
    const struct python_code *code = find_code(codes, turn->code);
    char stack[STACK_SIZE] = "";

    if (!code || code->is_part_of_a_step || (code->frame.in_library && !code->training))
        return false;
    struct frame frame = code->frame;
    *ret_loop = (struct python_loop){
        {code->hash, turn->order, turn->least, turn->most},
        .training = code->training,
        .is_exact = turn->order % TURN_COUNTERS != FRAME_COUNTER,
        .turns = 1 + turn->is_first,
        .quick_turns = MAX(turn->turns, 1) - 1,
        .first_end_ns = turn->header.time_ns,
    };
    if (!turn->is_first)
        python_loop_add_time(ret_loop, turn->length_ns);
    frame.line = line_table_find(&code->lines, 2L * turn->least);
    if (!codes->withholds_names)
        stack_append(stack, &frame);
    TEXT_COPY(ret_loop->frame, stack);
    return true;
}

static uint32_t hash_of_own_line(const struct known_frame *frames, size_t count)
{
    const struct known_frame *own = frames;

    while (own < frames + count && own->code->frame.in_library)
        own++;
    own = own < frames + count ? own : frames;
    return own->code->hash + line_table_find(&own->code->lines, own->instruction);
}

struct place *python_place(const struct python_codes *codes, const struct python_frame *frames,
                           size_t count)
{
    struct known_frame known[PYTHON_FRAMES];
    struct place head = {.users = 1};
    char stack[STACK_SIZE] = "";
    size_t known_count = 0;

    for (size_t i = 0; i < MIN(count, PYTHON_FRAMES); i++) {
        struct python_code *code = find_code(codes, frames[i].code);
        head.traits |= code ? code->meaning.traits : 0;
        if (code && !code->is_plumbing)
            known[known_count++] = (struct known_frame){code, (int64_t)frames[i].instruction};
    }
    if (!known_count)
        return NULL;
    learn_parts(known, known_count);
    head.line = hash_of_own_line(known, known_count);
    head.minor_version = known[0].code->lines.minor_version;
    head.traits |= known[0].code->meaning.innermost_traits;
    for (size_t i = known_count; i-- > 0;)
        head.phase = phase_within(head.phase, known[i].code->meaning.phase);
    if (!codes->withholds_names) {
        condense(known, known_count, stack);
        TEXT_COPY(head.purpose, known[known_count - 1].code->frame.function);
    }
    struct place *place = malloc(sizeof(*place) + strlen(stack) + 1);
    if (!place)
        return NULL;
    *place = head;
    memcpy(place->stack, stack, strlen(stack) + 1);
    return place;
}
