"""Runs in Polyaxon's venv. Each line names a check and its input, and gets a result or an error."""

import json
import sys

from kubernetes.client import ApiClient
from polyaxon import settings
from polyaxon._k8s.executor.executor import Executor
from polyaxon._schemas.agent import AgentConfig
from polyaxon.polyaxonfile import get_specification
from polyaxon.schemas import V1Hook, V1Operation, V1Run
from traceml.artifacts import V1RunArtifacts


def hook_container(given: dict) -> dict:
    """The container that Polyaxon would start for a hook on the run `uuid`."""
    component = get_specification(given["component"])
    operation = V1Operation.from_hook(V1Hook.from_dict(given["hook"]), {"uuid": given["uuid"]})
    params = {name: param.to_dict() for name, param in operation.params.items()}
    content = {"version": 1.1, "kind": "operation", "params": params}
    content["component"] = component.to_dict()
    content["component"]["run"]["kind"] = "job"
    store = {
        "name": "artifacts",
        "kind": "host_path",
        "schema": {"hostPath": "/a", "mountPath": "/a"},
    }
    settings.set_agent_config(AgentConfig.read({"namespace": "polyaxon", "artifactsStore": store}))
    resource = Executor.make_and_convert(
        owner_name=given["owner"],
        project_name=given["project"],
        run_uuid="1" * 32,
        run_name="hook",
        content=json.dumps(content),
        default_auth=True,
    )
    resource = ApiClient().sanitize_for_serialization(resource)
    return resource["batchJobSpec"]["template"]["spec"]["containers"][0]


CHECKS = {
    "run": lambda given: bool(V1Run.from_dict(given)),
    "artifacts": lambda given: bool(V1RunArtifacts.from_dict(given)),
    "hook": hook_container,
}


def main() -> None:
    for line in sys.stdin:
        name, given = json.loads(line)
        try:
            answer = {"result": CHECKS[name](given)}
        except Exception as error:
            answer = {"error": repr(error)}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
