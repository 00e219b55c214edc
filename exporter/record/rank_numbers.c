#include "exporter/record/rank_numbers.h"

#include <sys/param.h>

/* From 1, or 0 without it. Lightning's first rank starts the others, and so has no variable. */
static uint32_t value_of(const struct pod_history *pod, const struct loops *loops, size_t index,
                         int variable)
{
    const struct thread_history *leader = leader_of(pod, loops->threads[index]);

    return leader->rank_variables[variable]
               ?: variable == VARIABLE_LOCAL_RANK && index == 0 && loops->count > 1;
}

/* A variable that the loops only inherited is the same in each. */
static bool tells_apart(const struct pod_history *pod, const struct loops *loops, int variable)
{
    for (size_t i = 0; i < loops->count; i++) {
        uint32_t value = value_of(pod, loops, i, variable);

        for (size_t before = 0; value && before < i; before++)
            value = value == value_of(pod, loops, before, variable) ? 0 : value;
        if (!value)
            return false;
    }
    return true;
}

void loops_number(const struct pod_history *pod, const struct loops *loops)
{
    int variable = 0;

    while (variable < RANK_VARIABLES && !tells_apart(pod, loops, variable))
        variable++;
    for (size_t i = 0; i < loops->count; i++) {
        struct habits *habits = &loops->threads[i]->habits;
        int value = variable < RANK_VARIABLES ? (int)value_of(pod, loops, i, variable) : 0;

        if (loops->count > 1) {
            /* By birth, then; and the death of an elder changes nothing. */
            habits->rank = value ?: MAX(habits->has_peers ? habits->rank : 0, (int)i + 1);
            habits->has_peers = leader_of(pod, loops->threads[i])->habits.has_peers = true;
        } else if (!habits->has_peers && (value > 1 || pod->has_replicas || loops->are_ranks)) {
            habits->rank = value;
        }
    }
}
