"""Runs tests/jobs/ranks.py under each launcher."""

import contextlib
import json
import statistics
import subprocess
import uuid
from dataclasses import dataclass
from pathlib import Path

from support import netns
from support.paths import CHECKOUT
from support.scenes import LIBCUDA, functions

SCRIPT = CHECKOUT / "tests/jobs/ranks.py"
CAUSES = {"augment": "compute", "back_off": "sleeping", "decode": "input_bound"}
# What slurmstepd does: each task is its child. They start in reverse, so birth order is wrong.
SRUN = 'for n in $(seq $(($0 - 1)) -1 0); do SLURM_PROCID=$n "$@" & done; wait'


@dataclass
class RankJob:
    python: str | Path
    launcher: str
    fault: str
    folder: Path
    ranks: int = 4
    late: int = 2
    steps: int = 80

    def _commands(self):
        """One for each pod, with its own variables."""
        job = [SCRIPT, self.launcher, self.fault, self.ranks, self.late, self.folder]
        python = [self.python, "-B"]
        torchrun = ["-m", "torch.distributed.run", f"--nproc_per_node={self.ranks}"]
        torchrun += ["--redirects=1", "--tee=1"]  # Debian's fails without them
        accelerate = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes"]
        mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n"]
        if self.launcher == "pods":
            return [([*python, *job], {"RANK": str(rank)}) for rank in range(self.ranks)]
        before = {
            "torchrun": [*python, *torchrun],
            "accelerate": [*python, *accelerate, self.ranks],
            "mpirun": [*mpirun, self.ranks, *python],
            "srun": ["sh", "-c", SRUN, self.ranks, *python],
        }
        return [([*before.get(self.launcher, python), *job], {})]

    @contextlib.contextmanager
    def started(self, node, **env):
        """The pods, and a process for each."""
        env |= {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "STAND_IN_CUDA": str(LIBCUDA)}
        env |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500", "GLOO_SOCKET_IFNAME": "lo"}
        env |= {"STEPS": str(self.steps), "OMP_NUM_THREADS": "1", "PYTHONWARNINGS": "ignore"}
        env |= {"HOME": str(self.folder), "OPENBLAS_NUM_THREADS": "1"}
        env |= {"TORCH_CPP_LOG_LEVEL": "ERROR"}
        run_id, pods, processes = uuid.uuid4().hex, [], []
        with netns.Namespace() as namespace, contextlib.ExitStack() as stack:
            for index, (command, own) in enumerate(self._commands()):
                pod = node.pod(run_id, "ranks", announce=False)
                if own:
                    pod.manifest["metadata"]["labels"] |= {
                        "training.kubeflow.org/replica-type": "worker",
                        "training.kubeflow.org/replica-index": str(index),
                    }
                node.api.put(pod.manifest)
                wrapped = namespace.wrap(list(map(str, command)))
                process = pod.main.spawn(*wrapped, env=env | own, stdout=subprocess.PIPE)
                pods.append(pod)
                processes.append(stack.enter_context(process))
                stack.callback(pod.cgroup.kill_all)
            yield pods, processes

    def run(self, node, **env):
        with self.started(node, **env) as (pods, processes):
            assert [process.wait(300) for process in processes] == [0] * len(processes)
            return [pod.finish() for pod in pods][-1]

    def lost_s(self):
        """How much longer the others waited than the late rank did, by their own stopwatches."""
        waits = [json.loads((self.folder / f"{n}.json").read_text()) for n in range(self.ranks)]
        own = waits.pop(self.late)
        return statistics.median(waits) - own

    def is_right(self, findings):
        return bool(findings) and (
            [findings[0][key] for key in ("kind", "rank", "cause")]
            == ["straggler", self.late, CAUSES[self.fault]]
            and self.fault in functions(findings[0]["stack"] + findings[0]["chain_end"]["stack"])
        )
