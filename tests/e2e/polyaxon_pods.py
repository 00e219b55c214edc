"""Pod manifests from the polyaxon package's own converter.

The converter makes a custom resource that holds a pod template. Operators that do not run here
would make the pod from it, so the pod's name and Kubeflow's labels are synthetic.
"""

import functools
import json
import secrets
import subprocess
import tempfile
from pathlib import Path

from e2e.server import program

KINDS = ("job", "pytorchjob", "notifier", "cleaner")


@functools.cache
def _convert(run: str) -> str:
    command = [
        program("python", "polyaxon/bin"),
        "-I",
        Path(__file__).with_name("polyaxon_convert.py"),
    ]
    with tempfile.TemporaryDirectory() as home:
        # The package must find none of the user's settings.
        environment = {"HOME": home}
        result = subprocess.run(
            command, input=run, capture_output=True, text=True, env=environment, cwd=home
        )
    if result.returncode:
        raise RuntimeError(f"Polyaxon's converter failed:\n{result.stderr}")
    return result.stdout


def _job_pod(resource: dict) -> dict:
    pod = resource["batchJobSpec"]["template"]
    pod["metadata"]["name"] = f"{resource['metadata']['name']}-{secrets.token_hex(3)[:5]}"
    return pod


def _replica_pod(resource: dict, role: str, index: int) -> dict:
    job = resource["metadata"]["name"]
    replicas = resource["pytorchJobSpec"]["replicaSpecs"][role.capitalize()]
    if not 0 <= index < replicas["replicas"]:
        raise ValueError(f"the run has no {role} {index}")
    labels = {
        "operator-name": "pytorchjob-controller",
        "job-name": job,
        "replica-type": role,
        "replica-index": str(index),
        **({"job-role": "master"} if role == "master" else {}),
    }
    pod = replicas["template"]
    pod["metadata"]["name"] = f"{job}-{role}-{index}"
    pod["metadata"]["labels"] |= {f"training.kubeflow.org/{key}": labels[key] for key in labels}
    return pod


def polyaxon_pod(
    uuid: str,
    kind: str = "job",
    *,
    name: str | None = "train",
    owner: str = "acme",
    project: str = "vision",
    namespace: str = "polyaxon",
    container: dict | None = None,
    role: str = "master",
    index: int = 0,
    workers: int = 2,
) -> dict:
    """A pod of the run `uuid`, with its main container first.

    `role`, `index` and `workers` apply to a pytorchjob; `container` to that and to a job.
    """
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {KINDS}")
    run = {"uuid": uuid, "kind": kind, "name": name, "owner": owner, "project": project}
    run |= {"namespace": namespace, "workers": workers}
    run["container"] = {"image": "train:test", **(container or {})}
    resource = json.loads(_convert(json.dumps(run)))
    pod = _replica_pod(resource, role, index) if kind == "pytorchjob" else _job_pod(resource)
    return {"apiVersion": "v1", "kind": "Pod", **pod}
