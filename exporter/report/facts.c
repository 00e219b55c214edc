#include "exporter/report/facts.h"

#include "exporter/rules/diagnosis.h"

bool report_marks_straggler(const json_t *report, const json_t *replica)
{
    double held_s = json_number_at(replica, "straggler_s");
    json_t *finding;
    size_t i;

    json_array_foreach (json_at(report, "findings"), i, finding)
        if (held_s > 0 && strcmp(json_text_at(finding, "kind"), "straggler") == 0)
            return strcmp(json_text_at(finding, "replica"), json_text_at(replica, "name")) == 0 ||
                   held_s >= STRAGGLER_LARGE_PART * json_number_at(finding, "seconds");
    return false;
}

struct ending json_ending(const json_t *attempt)
{
    enum { STATUS_OF_SIGNAL = 128 };
    const char *reason = json_text_at(attempt, "end_reason");
    json_int_t status = json_integer_value(json_at(attempt, "exit_code"));
    const char *signal = status > STATUS_OF_SIGNAL && status <= UINT8_MAX
                             ? sigabbrev_np((int)status - STATUS_OF_SIGNAL)
                             : NULL;
    struct ending ending;

    snprintf(ending.text, sizeof(ending.text), status ? "%.64s (status %lld%s%s)" : "%.64s", reason,
             status, signal ? ", SIG" : "", signal ?: "");
    return ending;
}
