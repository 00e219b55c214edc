#include "exporter/exec/command_name.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "exporter/base/cleanup.h"
#include "exporter/base/file.h"
#include "exporter/base/text.h"

#define PYTHON "@(python|pypy)*([0-9.])?(t)"
#define SHELL "?(ba|da|k|z)sh"
#define SCRIPT "*.@(py|pyz|sh|bash|R|r|jl|js|pl|rb|lua)"
#define MODULE "[[:alpha:]_]*([[:alnum:]_.])"

enum { MAX_SCRIPT_BYTES = 1 << 20 };

static bool is_named(const char *path, const char *pattern)
{
    return fnmatch(pattern, basename(path), FNM_EXTMATCH) == 0;
}

/* 0 for anything but a plain file. */
static mode_t mode_of(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? status.st_mode : 0;
}

/* What tells a script from settings that are written in its language. */
static bool has_entry_point(const char *path)
{
    AUTO(free) char *text = NULL;

    return file_read(path, MAX_SCRIPT_BYTES, &text, NULL) == 0 &&
           (text_starts_with(text, "#!") || strstr(text, "__main__"));
}

/*
 * Follows an interpreter's options to what it runs. If that is a module, `word` moves to it.
 */
static const char *interpreted(char *const **word, bool *ret_is_module)
{
    char *const *at = *word;
    const char *interpreter = *at++;
    bool is_python = is_named(interpreter, PYTHON);
    const char *with_value = is_python ? "cmWX" : "csoO";

    for (; *at && (**at == '-' || **at == '+') && (*at)[1]; at++) {
        if ((*at)[1] == '-') {
            at += at[1] && is_named(*at, "--@(rcfile|init-file|check-hash-based-pycs)");
            continue;
        }
        const char *letter = strpbrk(*at, with_value);
        if (!letter)
            continue;
        const char *value = is_python && letter[1] ? letter + 1 : *++at;
        if (!value || *letter == 'c' || *letter == 's')
            return interpreter;
        if (*letter == 'm') {
            *word = at;
            *ret_is_module = !strchr(value, '/') && is_named(value, MODULE);
            return *ret_is_module ? value : interpreter;
        }
    }
    return *at && mode_of(*at) ? *at : interpreter;
}

const char *command_name(char *const *command)
{
    const char *name = *command ?: "";
    bool in_module = false;

    for (char *const *word = command; *word; word++) {
        /* Nothing tells whether an unknown program's option takes a value. */
        bool may_be_a_value = in_module || (word > command && word[-1][0] == '-' &&
                                            strcmp(word[-1], "--") != 0 && !strchr(word[-1], '='));
        mode_t mode = **word == '-' ? 0 : mode_of(*word);

        if (!in_module && (is_named(*word, PYTHON) || is_named(*word, SHELL))) {
            bool is_module = false;
            const char *program = interpreted(&word, &is_module);

            if (!is_module)
                return basename(may_be_a_value && program == *word ? name : program);
            name = program;
            in_module = true;
        } else if (is_named(*word, SCRIPT) &&
                   (word == command || (mode && (!may_be_a_value || has_entry_point(*word))))) {
            return basename(*word);
        } else if (!may_be_a_value && mode & S_IXUSR && strchr(*word, '/') && name == *command) {
            name = *word;
        }
    }
    return basename(name);
}
