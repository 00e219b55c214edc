"""The `yielded` finding, from a made-up throttled run and made-up spans of `balance`."""

import uuid

import pytest

from support.agent import report, runprobe
from support.made_runs import SECOND, THROTTLED_S, MadeRun, Window, otlp_attributes, write_store


def balance_span(run, start_s, end_s, *, pod=0, **changes):
    """By default, a quota all through on a pod that has a limit of its own."""
    length_s = float(end_s - start_s)
    values = {"restrained_s": length_s, "quota_s": length_s, "floor_cores": 0.1}
    values |= {"own_limit_cores": 2.0} | changes
    facts = {f"runprobe.balance.{key}": value for key, value in values.items() if value is not None}
    facts |= {"ml.run.id": run.id, "runprobe.schema": 1, "runprobe.span.kind": "balance"}
    resource = {
        "k8s.namespace.name": run.namespace,
        "k8s.pod.uid": f"{run.namespace}-{run.id}-{pod}",
    }
    span = {
        "traceId": run.trace_id,
        "spanId": uuid.uuid4().hex[:16],
        "name": "yielded",
        "startTimeUnixNano": str(run.start_ns + start_s * SECOND),
        "endTimeUnixNano": str(run.start_ns + end_s * SECOND),
        "attributes": otlp_attributes(facts),
    }
    group = {
        "resource": {"attributes": otlp_attributes(resource)},
        "scopeSpans": [{"spans": [span]}],
    }
    return Window(f"slice-{run.trace_id}-0.jsonl", run.trace_id, group)


@pytest.fixture
def run(tmp_path):
    made = MadeRun(pods=1, minutes=3)
    write_store(tmp_path, made.windows())
    return made


def findings_with(run, store, *spans):
    findings = report(run.id, write_store(store, spans))["findings"]
    return {finding["kind"]: pytest.approx(finding["seconds"], abs=0.01) for finding in findings}


def test_throttling_by_balance_is_yielded_and_changes_nothing_else(run, tmp_path):
    before = report(run.id, tmp_path)
    span = balance_span(run, 0, 200)
    after = report(run.id, write_store(tmp_path, [span, span]))

    (finding,) = after["findings"]
    assert (finding["kind"], finding["seconds"]) == ("yielded", before["findings"][0]["seconds"])
    assert "restrained it for 3" in finding["evidence"][0]
    assert after["replicas"][0]["limits"]["cpu_cores"] == 2
    for key in "run", "totals", "coverage", "attempts", "not_measured", "worst_events":
        assert after[key] == before[key]
    for form in "text", "html":
        shown = runprobe("report", run.id, "--store", tmp_path, "--format", form).stdout
        assert "yielding to a service" in shown and "Raise the CPU limit" not in shown


def test_throttling_outside_the_restraint_is_still_the_runs_own(run, tmp_path):
    found = findings_with(run, tmp_path, balance_span(run, 110, 180))
    assert found == {"yielded": THROTTLED_S + 10, "cpu_throttled": 2 * THROTTLED_S - 10}


def test_with_no_limit_of_its_own_a_window_has_no_other_throttling(run, tmp_path):
    found = findings_with(run, tmp_path, balance_span(run, 50, 130, own_limit_cores=0.0))
    assert found == {"yielded": 3 * THROTTLED_S}


def test_a_restraint_that_stands_counts_until_its_next_span_is_overdue(run, tmp_path):
    span = balance_span(run, 0, 1, ongoing="quota", next_span_s=100.0)
    found = findings_with(run, tmp_path, span)
    assert found == {"yielded": 2 * THROTTLED_S, "cpu_throttled": THROTTLED_S}


@pytest.mark.parametrize(
    "changes",
    [{"quota_s": 0.0}, {"pod": 1}, {"restrained_s": None}],
    ids=["only a weight", "another pod", "protected"],
)
def test_what_cannot_have_throttled_the_pod_excuses_nothing(run, tmp_path, changes):
    found = findings_with(run, tmp_path, balance_span(run, 0, 180, **changes))
    assert found == {"cpu_throttled": 3 * THROTTLED_S}
