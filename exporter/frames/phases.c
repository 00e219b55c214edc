#include "exporter/frames/phases.h"

#include <fnmatch.h>

#define OWN_CODE NULL
#define LIGHTNING "?(pytorch_)lightning/?(pytorch/)"
#define EVALUATES "@(eval|evaluate|evaluation|val|valid|validate|validation|test)"
#define KERAS "?(tf_)keras/?(src/)"

/* Patterns are the shell's, extended. The first row that fits counts. */
static const struct {
    const char *module, *function;
    struct meaning meaning;
} rules[] = {
    {"<frozen importlib._bootstrap>", "_find_and_load", {.phase = PHASE_IMPORT}},

    {"torch/utils/data/dataloader.py",
     "@(__next__|__iter__|_shutdown_workers)",
     {.phase = PHASE_DATA}},
    {"torch/utils/data/_utils/*", "@(fetch|_worker_loop|_pin_memory_loop)", {.phase = PHASE_DATA}},
    {"accelerate/data_loader.py", "__iter__", {.phase = PHASE_DATA}},
    {"datasets/@(iterable|arrow)_dataset.py",
     "@(__iter__|iter|__getitem?(s)__)",
     {.phase = PHASE_DATA}},
    {"tensorflow/python/data/ops/iterator_ops.py", "@(__next__|get_next)", {.phase = PHASE_DATA}},
    {KERAS "trainers/data_adapters/*",
     "@(_get_iterator|_finite_generator|_infinite_generator|__next__)",
     {.phase = PHASE_DATA}},

    {"jax/_src/@(compiler|dispatch).py",
     "@(backend_compile*|compile_or_get_cached)",
     {.phase = PHASE_COMPILE}},
    {"jax/_src/interpreters/partial_eval.py",
     "trace_to_jaxpr?(_dynamic|_nocache)",
     {.phase = PHASE_COMPILE}},
    {"jax/_src/pjit.py", "@(_trace_for_jit|_resolve_and_lower)", {.phase = PHASE_COMPILE}},
    {"jax/_src/interpreters/pxla.py",
     "@(lower_sharding_computation|compile)",
     {.phase = PHASE_COMPILE}},
    {"torch/_dynamo/convert_frame.py", "_compile", {.phase = PHASE_COMPILE}},
    {"tensorflow/python/framework/func_graph.py",
     "func_graph_from_py_func",
     {.phase = PHASE_COMPILE}},

    {"transformers/trainer*.py", "@(evaluate|evaluation_loop)", {.phase = PHASE_EVAL}},
    {LIGHTNING "loops/evaluation_loop.py", "run", {.phase = PHASE_EVAL}},
    {KERAS "@(backend/*/trainer|engine/training).py", "evaluate", {.phase = PHASE_EVAL}},
    {OWN_CODE,
     "?(_|run_|do_)" EVALUATES "?(_@(model|epoch|loop|step|one_epoch|fn))",
     {.phase = PHASE_EVAL}},
    {OWN_CODE, "@(evaluate_*|eval_on_*|estimate_loss)", {.phase = PHASE_EVAL}},

    {"torch/serialization.py", "save", {.phase = PHASE_CHECKPOINT}},
    {"torch/distributed/checkpoint/state_dict_saver.py", "save", {.phase = PHASE_CHECKPOINT}},
    {"safetensors/*", "save_@(file|model)", {.phase = PHASE_CHECKPOINT}},
    {"transformers/*", "@(_save_checkpoint|save_pretrained)", {.phase = PHASE_CHECKPOINT}},
    {"accelerate/accelerator.py", "save_@(state|model)", {.phase = PHASE_CHECKPOINT}},
    {LIGHTNING "trainer/trainer.py", "save_checkpoint", {.phase = PHASE_CHECKPOINT}},
    {KERAS "saving/saving_api.py", "save_@(model|weights)", {.phase = PHASE_CHECKPOINT}},
    {"orbax/checkpoint/*", "save", {.phase = PHASE_CHECKPOINT}},
    {OWN_CODE, "?(_)@(save|write)_@(checkpoint|ckpt|model)", {.phase = PHASE_CHECKPOINT}},

    {"torch/nn/modules/module.py", "_call_impl", {.phase = PHASE_FORWARD}},
    {"torch/autograd/__init__.py", "@(backward|grad)", {.phase = PHASE_BACKWARD}},
    {"torch/optim/*", "@(step|zero_grad|wrapper)", {.phase = PHASE_OPTIMIZER}},
    {"torch/nn/utils/clip_grad.py", "clip_grad_*", {.phase = PHASE_OPTIMIZER}},

    {"logging/__init__.py", "_log", {.phase = PHASE_LOGGING}},
    {"@(wandb|mlflow|traceml|polyaxon|comet_ml)/*", "log?(_*)", {.phase = PHASE_LOGGING}},
    {"@(torch/utils/tensorboard|tensorboardX)/writer.py",
     "@(add_*|flush)",
     {.phase = PHASE_LOGGING}},
    {"transformers/trainer.py", "log", {.phase = PHASE_LOGGING}},
    {LIGHTNING "loggers/*", "@(log_metrics|save)", {.phase = PHASE_LOGGING}},

    {KERAS "@(backend/*/trainer|engine/training).py", "fit", {.traits = TRAIT_TRAINS}},
    {"threading.py", "_bootstrap", {.traits = TRAIT_THREAD}},
    {"threading.py", "join", {.traits = TRAIT_AWAITS_THREAD}},
    {"@(asyncio/@(runners|events)|uvloop/__init__).py", "?(_)run", {.traits = TRAIT_EVENT_LOOP}},
    {"grpc/_server.py", "wait_for_termination", {.traits = TRAIT_SERVES}},
    {"torch/distributed/distributed_c10d.py",
     "@(init_process_group|new_group)",
     {.traits = TRAIT_COLLECTIVE | TRAIT_JOINS}},
    {"torch/distributed/distributed_c10d.py",
     "@(all_*|*barrier|broadcast*|gather*|reduce*|scatter*|recv*|send*|destroy_process_group)",
     {.traits = TRAIT_COLLECTIVE}},
    {"torch/distributed/elastic/agent/server/api.py",
     "@(_rendezvous|_exit_barrier)",
     {.traits = TRAIT_JOINS}},
    {"torch/distributed/elastic/agent/server/api.py",
     "_invoke_run",
     {.innermost_traits = TRAIT_SERVES}},
    {"jax/_src/distributed.py", "initialize", {.traits = TRAIT_COLLECTIVE | TRAIT_JOINS}},
    {"jax/experimental/multihost_utils.py",
     "@(sync_global_devices|broadcast_one_to_all|process_allgather)",
     {.traits = TRAIT_COLLECTIVE}},
    {"multiprocessing/pool.py",
     "@(wait|next|_handle_results|_handle_workers)",
     {.traits = TRAIT_POOL}},
    {"concurrent/futures/_base.py", "@(result|wait|as_completed|__exit__)", {.traits = TRAIT_POOL}},
    {"concurrent/futures/process.py", "wait_result_broken_or_wakeup", {.traits = TRAIT_POOL}},
    {"joblib/parallel.py", "@(_retrieve|retrieve)", {.traits = TRAIT_POOL}},
    {"@(multiprocessing|joblib/externals/loky/backend)/queues.py",
     "@(get|put|_feed)",
     {.traits = TRAIT_HANDOVER}},
    {"joblib/externals/loky/process_executor.py",
     "_process_worker",
     {.innermost_traits = TRAIT_HANDOVER}},
    {"@(?(multiprocessing/)queue?(s)|multiprocessing/pool|concurrent/futures/_base).py",
     "@(empty|qsize|ready|done)",
     {.traits = TRAIT_ASKS}},
    {"multiprocessing/pool.py", "_handle_tasks", {.traits = TRAIT_HANDOVER}},
};

static bool fits(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

struct meaning meaning_of_function(const struct phase_rules *own_rules, const char *module,
                                   bool in_library, const char *function)
{
    for (size_t i = 0; own_rules && i < own_rules->count; i++) {
        const struct phase_rule *rule = &own_rules->items[i];
        if (fnmatch(rule->function, function, 0) == 0 && fnmatch(rule->file, module, 0) == 0)
            return (struct meaning){.phase = rule->phase};
    }
    for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
        const char *pattern = rules[i].module;
        /* An extended pattern is slow, and most begin with plain text that rules them out. */
        if (pattern ? in_library && strncmp(pattern, module, strcspn(pattern, "?*@!")) == 0 &&
                          fits(pattern, module)
                    : !in_library)
            if (fits(rules[i].function, function))
                return rules[i].meaning;
    }
    return (struct meaning){0};
}

enum phase phase_within(enum phase outer, enum phase inner)
{
    bool takes_in_all = outer == PHASE_EVAL || outer == PHASE_CHECKPOINT || outer == PHASE_COMPILE;

    if (inner == PHASE_IMPORT || inner == PHASE_COMPILE)
        return inner;
    /* A transform is often a module, and a sample can be validated too. */
    if (takes_in_all || inner == PHASE_OTHER ||
        (outer == PHASE_DATA && (inner == PHASE_FORWARD || inner == PHASE_EVAL)))
        return outer == PHASE_EVAL && inner == PHASE_CHECKPOINT ? inner : outer;
    return inner;
}
