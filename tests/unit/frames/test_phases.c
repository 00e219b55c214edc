#include "exporter/frames/phases.h"

#include "exporter/base/cleanup.h"
#include "exporter/frames/module_path.h"
#include "tests/unit/base/harness.h"

#define SITE "/home/user/.venv/lib/python3.12/site-packages/"

static enum phase phase_of(const char *path, const char *function)
{
    bool in_library;
    const char *module = module_path(path, &in_library);

    return meaning_of_function(NULL, module, in_library, function).phase;
}

TEST(a_function_begins_a_phase_only_in_its_own_module)
{
    static const struct {
        enum phase phase;
        const char *path, *function;
    } cases[] = {
        {PHASE_EVAL, "/src/main.py", "test"},
        {PHASE_EVAL, "/src/main.py", "val_epoch"},
        {PHASE_EVAL, "/src/main.py", "evaluate_on_dev"},
        {PHASE_EVAL, "/src/train.py", "estimate_loss"},
        {PHASE_OTHER, "/src/test_model.py", "test_training_converges"},
        {PHASE_OTHER, "/src/main.py", "validate_config"},
        {PHASE_OTHER, SITE "jsonschema/validators.py", "validate"},
        {PHASE_EVAL, SITE "pytorch_lightning/loops/evaluation_loop.py", "run"},
        {PHASE_EVAL, SITE "lightning/pytorch/loops/evaluation_loop.py", "run"},
        {PHASE_OTHER, SITE "lightning/pytorch/loops/fit_loop.py", "run"},
        {PHASE_DATA, SITE "tensorflow/python/data/ops/iterator_ops.py", "__next__"},
        {PHASE_CHECKPOINT, "/usr/lib/python3/dist-packages/torch/serialization.py", "save"},
        {PHASE_OTHER, "/src/torch/serialization.py", "save"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        if (phase_of(cases[i].path, cases[i].function) != cases[i].phase)
            fail_msg("%s in %s", cases[i].function, cases[i].path);
}

TEST(what_a_phase_calls_is_mostly_its_own)
{
    assert_int_equal(phase_within(PHASE_EVAL, PHASE_FORWARD), PHASE_EVAL);
    assert_int_equal(phase_within(PHASE_EVAL, PHASE_DATA), PHASE_EVAL);
    assert_int_equal(phase_within(PHASE_DATA, PHASE_EVAL), PHASE_DATA);
    assert_int_equal(phase_within(PHASE_EVAL, PHASE_CHECKPOINT), PHASE_CHECKPOINT);
    assert_int_equal(phase_within(PHASE_OPTIMIZER, PHASE_BACKWARD), PHASE_BACKWARD);
    assert_int_equal(phase_within(PHASE_FORWARD, PHASE_COMPILE), PHASE_COMPILE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_function_begins_a_phase_only_in_its_own_module),
        cmocka_unit_test(what_a_phase_calls_is_mostly_its_own),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
