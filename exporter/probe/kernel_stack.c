/*
 * The kernel unwinds another task only for a caller that can name it, and an agent in its own pid
 * namespace can name none. So the waiter's stack is copied and unwound here: by frame pointers on
 * arm64, and on x86 by following the call instructions before its return addresses.
 */
#include "exporter/probe/kernel_stack.h"

#include <uthash.h>

#include "exporter/base/text.h"
#include "exporter/probe/loader.h"

#include "bpf/offcpu.skel.h"

enum { MAX_SYMBOLS = 4096 };

struct kernel_symbol {
    __u64 address;
    __u64 function; /* 0 if the address is in none */
    __u64 called;   /* by the direct call that it follows, if it does */
    bool follows_call;
    char name[64];
    UT_hash_handle hh;
};

void kernel_stacks_done(struct kernel_stacks *stacks)
{
    while (stacks->symbols) {
        struct kernel_symbol *symbol = stacks->symbols;
        HASH_DEL(stacks->symbols, symbol);
        free(symbol);
    }
}

/* x86: e8 and a 32-bit offset, or ff /2 with an operand of up to five bytes. */
static void read_call(struct kernel_symbol *symbol, const __u8 code[8])
{
    __s32 offset;

    memcpy(&offset, code + 4, sizeof(offset));
    symbol->called = code[3] == 0xe8 ? symbol->address + offset : 0;
    symbol->follows_call = symbol->called != 0;
    for (int i = 1; i <= 6; i++)
        symbol->follows_call |= code[i] == 0xff && (code[i + 1] & 0x38) == 0x10;
}

static struct kernel_symbol ask_kernel(const struct offcpu_bpf *skeleton, __u64 address)
{
    struct inspection *inspection = &skeleton->bss->inspection;
    struct kernel_symbol symbol = {.address = address, .name = "?"};
    const char *offset = NULL;

    if (loader_run(skeleton->progs.rp_name_address, address) == 0)
        offset = strchr(inspection->symbol, '+'); /* name+0x1a/0x200 [module] */
    if (offset) {
        text_clean(symbol.name, sizeof(symbol.name), inspection->symbol,
                   offset - inspection->symbol);
        symbol.function = address - strtoull(offset + 1, NULL, 16);
        read_call(&symbol, inspection->code_before);
    }
    return symbol;
}

static struct kernel_symbol symbol_at(struct kernel_stacks *stacks, __u64 address)
{
    struct kernel_symbol *kept = NULL;

    HASH_FIND(hh, stacks->symbols, &address, sizeof(address), kept);
    if (kept)
        return *kept;
    struct kernel_symbol symbol = ask_kernel(stacks->skeleton, address);
    if (HASH_COUNT(stacks->symbols) >= MAX_SYMBOLS)
        kernel_stacks_done(stacks);
    if ((kept = malloc(sizeof(*kept)))) {
        *kept = symbol;
        HASH_ADD(hh, stacks->symbols, address, sizeof(address), kept);
        if (!kept->hh.tbl)
            free(kept);
    }
    return symbol;
}

void kernel_stack_text(struct kernel_stacks *stacks, const __u64 frames[KERNEL_FRAMES], char *text,
                       size_t size)
{
    text[0] = '\0';
    for (size_t i = 0, used = 0; i < KERNEL_FRAMES && frames[i] && used < size; i++)
        used += snprintf(text + used, size - used, "%s%s", i ? " < " : "",
                         symbol_at(stacks, frames[i]).name);
}

struct unwinding {
    __u64 *frames;
    size_t count;
};

static void add_frame(struct unwinding *unwinding, const struct kernel_symbol *symbol)
{
    if (unwinding->count < KERNEL_FRAMES && (unwinding->count || !strstr(symbol->name, "schedule")))
        unwinding->frames[unwinding->count++] = symbol->address;
}

#ifdef __aarch64__
static void unwind(struct kernel_stacks *stacks, size_t words, struct unwinding *unwinding)
{
    const struct inspection *inspection = &stacks->skeleton->bss->inspection;
    const __u64 *stack = inspection->stack, authentication_bits = 0xffff000000000000;
    __u64 at = (inspection->frame_pointer - inspection->stack_address) / 8;

    while (at + 1 < words && stack[at + 1]) {
        struct kernel_symbol symbol = symbol_at(stacks, stack[at + 1] | authentication_bits);
        __u64 next = (stack[at] - inspection->stack_address) / 8;
        add_frame(unwinding, &symbol);
        at = next > at ? next : words;
    }
}
#else
/* Through a pointer, or through the thunk that stands in for one on some CPUs. */
static bool follows_indirect_call(struct kernel_stacks *stacks, const struct kernel_symbol *symbol)
{
    if (!symbol->called)
        return true;
    struct kernel_symbol callee = symbol_at(stacks, symbol->called);
    return !callee.function || strstr(callee.name, "_thunk");
}

/*
 * The stack also holds return addresses of calls long over. So take the nearest one that follows a
 * call to `function`, or else the nearest that follows an indirect call. The caller of a tail call
 * is passed over: better a frame missing than one invented.
 */
static size_t find_caller(struct kernel_stacks *stacks, size_t from, size_t words, __u64 function)
{
    const __u64 *stack = stacks->skeleton->bss->inspection.stack, kernel_text = 0xffffffff80000000;
    size_t indirect = words;

    for (size_t at = from; at < words; at++) {
        if (stack[at] < kernel_text)
            continue;
        struct kernel_symbol symbol = symbol_at(stacks, stack[at]);
        if (symbol.follows_call && (!function || symbol.called == function))
            return at;
        if (symbol.follows_call && indirect == words && follows_indirect_call(stacks, &symbol))
            indirect = at;
    }
    return indirect;
}

static void unwind(struct kernel_stacks *stacks, size_t words, struct unwinding *unwinding)
{
    const size_t saved_registers = 6;
    struct kernel_symbol symbol = {0};

    for (size_t at = saved_registers;
         (at = find_caller(stacks, at, words, symbol.function)) < words; at++) {
        symbol = symbol_at(stacks, stacks->skeleton->bss->inspection.stack[at]);
        add_frame(unwinding, &symbol);
    }
}
#endif

void kernel_stack_of_waiter(struct kernel_stacks *stacks, __u64 task, __u64 frames[KERNEL_FRAMES])
{
    int words = loader_run(stacks->skeleton->progs.rp_copy_stack, task);

    memset(frames, 0, KERNEL_FRAMES * sizeof(*frames));
    unwind(stacks, words > 0 ? words : 0, &(struct unwinding){.frames = frames});
}
