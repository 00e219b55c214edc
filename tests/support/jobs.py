"""The cases of tests/jobs, and how one is run in a pod."""

import contextlib
import json
import subprocess
from dataclasses import dataclass

from support import netns
from support.paths import BUILD, CHECKOUT
from support.scenes import LIBCUDA, functions
from support.waiting import wait_for

PYTHONS = BUILD / "pythons"
PYTHON = PYTHONS / "3.12/bin/python"
PORT = 7000


@dataclass(frozen=True)
class Job:
    file: str
    kind: str | None  # of the first finding; None for a job that has only a healthy side
    function: str = ""  # on the loop's stack, or on that of the chain's end
    says: str = ""

    def is_right(self, findings):
        if not findings:
            return False
        first = findings[0]
        stacks = functions(first["stack"] + first["chain_end"]["stack"])
        words = " ".join([first["summary"], first["advice"], *first["evidence"]])
        return first["kind"] == self.kind and self.function in stacks and self.says in words


JOBS = {
    "respawn": Job("respawn", "worker_churn", "start_workers", "forked 88"),
    "nagle": Job("nagle", "remote_wait", "send_request", "TCP_NODELAY on the socket"),
    "full_pipe": Job("full_pipe", "sleeping", "write_log", "in read_log"),
    "dead_worker": Job("dead_worker", "deadlock", "wait_for_result", "SIGKILL"),
    "otel_backoff": Job("otel_backoff", "sleeping", "export_with_retries", "refused: 16"),
    "reverse_dns": Job("reverse_dns", "dns_timeouts", "reverse_lookup"),
    "pool_size": Job("pool_size", "cpu_oversubscribed", "step", "with 1 CPU"),
    "async_block": Job("async_block", "remote_wait", "fetch_features", "blocks the event loop"),
    "joblib_pickle": Job("joblib_pickle", "input_bound", "score_all", "pickled"),
    "omp_spin": Job("omp_spin", "cpu_oversubscribed", "fit_models", "spun"),
    "cpu_loaders": Job("torch_loop", "input_bound", "decode", "Raise num_workers"),
    "slow_store": Job("torch_loop", "remote_wait", "fetch", "new connection each time"),
    "throttling_store": Job("torch_loop", "sleeping", "fetch", "back-off"),
    "synchronous_logger": Job("torch_loop", "remote_wait", "log_step", "QueueHandler"),
    "restarting_workers": Job("torch_loop", "worker_churn", "train", "persistent_workers"),
    "two_faults": Job("torch_loop", "remote_wait", "fetch"),
    "decoding_in_the_loop": Job("torch_loop", "input_bound", "decode", "Set num_workers"),
    "frequent_checkpoints": Job("torch_loop", "checkpoint_heavy", "keep"),
    "busy_thread": Job("interpreter", "gil_contention", "step", "summarise"),
    "collecting": Job("interpreter", "python_gc", "tidy_up"),
    "slow_imports": Job("interpreter", "slow_start", "load_plugins"),
    "transformers_trainer": Job("trainers", "eval_heavy", "evaluate", "eval_steps"),
    "lightning_trainer": Job("trainers", "input_bound", "decode_image", "num_workers"),
    "jax_loop": Job("trainers", "recompiling", "train_step", "JAX_EXPLAIN"),
    "keras_fit": Job("trainers", "eval_heavy", "keras_fit", "validation_freq"),
    "grid_search": Job("trainers", None),
}


def run_job(node, name, mode, python=PYTHON):
    """`mode` is "bad" or "good". Returns the job's own stopwatch, and the run's report."""
    script = CHECKOUT / f"tests/jobs/{JOBS[name].file}.py"
    env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "STAND_IN_CUDA": str(LIBCUDA)}
    env |= {"OPENBLAS_NUM_THREADS": "1", "PYTHONWARNINGS": "ignore"}
    with contextlib.ExitStack() as stack:
        namespace = stack.enter_context(netns.Namespace())

        def command(part):
            return namespace.wrap([python, "-B", script, part, PORT, name])

        if "NEEDS_SERVER" in script.read_text():
            server = stack.enter_context(subprocess.Popen(command("serve"), env=env))
            stack.callback(server.kill)
            wait_for(lambda: namespace.run("ss", "-Hltn"), "the job's server to listen")
        pod = node.pod()
        stack.callback(pod.cgroup.remove)
        truth = json.loads(pod.main.run(*command(mode), env=env).splitlines()[-1])
        return truth, pod.finish()
