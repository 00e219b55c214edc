"""Receivers that refuse a login, a size or one span: what was stored still arrives."""

import pytest

from support.otlp_peers import Reply
from support.otlp_samples import COUNTER, metric, point, snapshot, span
from support.waiting import wait_for
from unit.export.rig import Rig

KEPT = [("http/protobuf", status) for status in (301, 401, 403, 404, 413, 500)]
KEPT += [("grpc", code) for code in (2, 7, 8, 12, 13, 16)]


@pytest.fixture
def rig_for(receiver, exporter, tmp_path):
    return lambda protocol: Rig(lambda: receiver(protocol), exporter, tmp_path / "store")


def numbers_in(call):
    spans = (s for group in call.request.resource_spans for s in group.scope_spans[0].spans)
    return {int.from_bytes(each.span_id, "big") for each in spans}


@pytest.mark.parametrize(("protocol", "status"), KEPT)
@pytest.mark.parametrize("restart", [False, True], ids=["same process", "restart"])
def test_refused_spans_arrive_once_the_fault_is_mended(rig_for, protocol, status, restart):
    rig = rig_for(protocol)
    rig.peer.default = Reply(status)
    rig.start()
    rig.add(range(1, 8))
    wait_for(lambda: "are refused, and will be retried" in rig.agent.log(), "a refusal")
    rig.agent.run("tick")
    rig.peer.default = Reply()
    if restart:
        rig.restart()
    assert rig.agent.flush() == ""
    assert sorted(rig.arrived()) == list(range(1, 8))
    assert rig.dropped("refused") == 0


def test_a_receiver_that_refuses_everything_is_asked_slowly(rig_for):
    rig = rig_for("http/protobuf")
    rig.peer.default = Reply(401)
    rig.start()
    rig.add(range(1, 201))
    wait_for(lambda: sum(len(numbers_in(c)) == 1 for c in rig.peer.calls) >= 4, "four attempts")
    first, *_, fourth = [call.at for call in rig.peer.calls if len(numbers_in(call)) == 1][:4]
    assert fourth - first >= 2.9


@pytest.mark.parametrize(("protocol", "status"), [("http/protobuf", 500), ("grpc", 13)])
def test_one_bad_span_holds_up_no_other_and_is_not_forgotten(rig_for, protocol, status):
    rig = rig_for(protocol)
    rig.peer.judge = lambda call: Reply(status if 3 in numbers_in(call) else 0)
    rig.start()
    for batch in (range(1, 41), range(41, 51)):
        rig.add(batch)
        wanted = set(range(1, batch.stop)) - {3}
        wait_for(lambda w=wanted: rig.agent.run("tick") and set(rig.arrived()) == w, "the others")
    assert len(rig.arrived()) == 49
    wait_for(lambda: rig.agent.flush(0).endswith("; 1 spans wait in the store"), "the last reply")
    rig.restart()
    rig.drain()
    assert set(rig.arrived()) == set(range(1, 51))


def test_bad_spans_cannot_fill_the_queue(rig_for):
    rig = rig_for("http/protobuf")
    rig.peer.judge = lambda call: Reply(500 * any(number % 2 for number in numbers_in(call)))
    rig.start(BSP_MAX_QUEUE_SIZE=4)
    rig.add(range(1, 13))
    wait_for(lambda: rig.agent.run("tick") and len(rig.arrived()) == 6, "every good span")
    assert rig.arrived() == [2, 4, 6, 8, 10, 12]
    assert 0 < rig.dropped("refused") < 6


def test_an_invalid_span_costs_only_itself(rig_for):
    rig = rig_for("http/protobuf")
    rig.peer.judge = lambda call: Reply(400 if 17 in numbers_in(call) else 0)
    rig.start()
    rig.add(range(1, 41))
    rig.drain()
    assert rig.arrived() == [number for number in range(1, 41) if number != 17]
    assert rig.dropped("refused") == 1


TOO_LARGE = [("http/json", Reply(413)), ("grpc", Reply(8)), ("http/json", Reply(hang_up=True))]


@pytest.mark.parametrize(("protocol", "refusal"), TOO_LARGE, ids=["413", "grpc", "hang-up"])
def test_a_backlog_passes_a_gateway_with_a_small_limit(rig_for, protocol, refusal):
    rig = rig_for(protocol)
    rig.start()
    rig.fail(1)
    rig.add(range(2, 401))
    rig.restart()
    rig.peer.judge = lambda call: refusal if call.request.ByteSize() > 60_000 else Reply()
    assert rig.agent.flush() == ""
    assert rig.arrived() == list(range(1, 401))
    assert sum(call.reply is refusal for call in rig.peer.calls) < 10


def test_metrics_come_to_fit_such_a_gateway(receiver, exporter):
    peer = receiver()
    peer.judge = lambda call: Reply(413 if call.request.ByteSize() > 8000 else 0)
    sender = exporter(peer)
    points = [point(1, attrs={"name": f"{number:080}"}) for number in range(1000)]
    for time in range(10, 20):
        peer.calls = []
        sender.add_metrics(snapshot(time, metric("total", COUNTER, *points)))
        sender.flush()
        assert time < 12 or sum(len(m.sum.data_points) for m in peer.metrics()) == 1000


def test_a_backlog_outlives_a_start_with_no_endpoint(rig_for):
    rig = rig_for("http/protobuf")
    rig.start()
    rig.fail(1)
    rig.add([2, 3])
    rig.restart(TRACES_EXPORTER="none")
    rig.add([4, 5])
    rig.add([99], slice_=7)
    rig.agent.run("tick")
    rig.restart()
    rig.drain()
    assert rig.arrived() == [1, 2, 3, 4, 5]


def test_a_full_store_keeps_what_is_unsent(rig_for):
    rig = rig_for("http/protobuf")
    rig.start(cap=100_000)
    rig.fail(1)
    rig.add(range(2, 12), slice_=7)
    other = rig.start(cap=0, replay=False, TRACES_EXPORTER="none")
    for number in range(8, 28):
        other.run("slice", number)
        rig.add(range(100, 110), slice_=number)
    assert not list(rig.store.glob("slice-*-8.jsonl"))
    rig.agents[0].kill()
    rig.restart()
    rig.drain()
    assert rig.arrived() == list(range(1, 12))


@pytest.mark.parametrize(("protocol", "status"), [("http/protobuf", 404), ("grpc", 12)])
def test_a_receiver_of_traces_alone_costs_one_line_with_the_fix(
    receiver, exporter, protocol, status
):
    peer = receiver(protocol)
    peer.judge = lambda call: Reply(status if call.signal == "metrics" else 0)
    sender = exporter(peer)
    for _ in range(2):
        sender.add_spans(span())
        sender.add_metrics(snapshot(10, metric("m", COUNTER, point(1.0))))
        assert sender.flush() == ""
    (line,) = sender.log().splitlines()
    assert "OTEL_METRICS_EXPORTER=none" in line and str(status) in line
    assert (len(peer.spans()), sender.health("dropped_total", "metrics", "refused")) == (2, 2)
