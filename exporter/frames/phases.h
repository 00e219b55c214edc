/* What well-known Python functions say of the stacks that they are on. */
#pragma once

#include "exporter/model/history.h"
#include "exporter/model/phase_rule.h"

struct meaning {
    enum phase phase;
    enum trait traits;
    enum trait innermost_traits; /* only while it has called no other Python function */
};

/* `module` is as module_path() gives it. The user's rules come first. */
struct meaning meaning_of_function(const struct phase_rules *own_rules, const char *module,
                                   bool in_library, const char *function);
/* The phase of a stack that was in `outer`, once it has called a function of `inner`. */
enum phase phase_within(enum phase outer, enum phase inner);
