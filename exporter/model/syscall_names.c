#include "exporter/model/syscall_names.h"

#include <asm/unistd.h>
#include <string.h>

#include "exporter/base/cleanup.h"

#define CALL(name) [__NR_##name] = #name,

static const char *const names[] = {
#include "syscall_list.h"
};

const char *syscall_name(int number)
{
    return number >= 0 && number < syscall_numbers() ? names[number] : NULL;
}

int syscall_number(const char *name)
{
    int number = syscall_numbers() - 1;

    while (number >= 0 && (!names[number] || strcmp(names[number], name) != 0))
        number--;
    return number;
}

int syscall_numbers(void)
{
    return ARRAY_SIZE(names);
}
