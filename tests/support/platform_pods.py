"""The pods of tests/data/platforms/, written here from each platform's source, not captured."""

import json

from support.fake_apiserver import plain_pod
from support.paths import CHECKOUT

CASES = {
    path.stem: json.loads(path.read_text())
    for path in sorted((CHECKOUT / "tests/data/platforms").glob("*.json"))
}


def pod_of(case, node="node-1", namespace="default"):
    pod = plain_pod(node, namespace)
    pod["metadata"] |= json.loads(json.dumps(case["metadata"]))
    return pod
