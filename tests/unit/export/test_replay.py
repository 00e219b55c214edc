"""Stored spans outlive an outage and a kill."""

import random
import threading

import pytest

from support.otlp_peers import Reply
from support.otlp_samples import full_span, span
from support.waiting import wait_for
from unit.export.rig import AGENT, EXEC, Rig


@pytest.fixture
def rig(receiver, exporter, tmp_path):
    return Rig(receiver, exporter, tmp_path / "store")


def test_an_outage_fills_the_store_and_not_the_queue(rig):
    agent = rig.start()
    rig.fail(1)
    rig.add(range(2, 301))
    (file,) = rig.store.glob("*.jsonl")
    assert agent.health("queue_depth") == 1
    assert rig.backlog() == pytest.approx(file.stat().st_size, rel=0.01)
    rig.peer.default = Reply()
    rig.drain()
    assert rig.arrived() == list(range(1, 301))
    assert agent.flush() == ""


def test_a_slow_receiver_loses_nothing(rig):
    rig.peer.default = Reply(gate=threading.Event())
    agent = rig.start(BSP_MAX_QUEUE_SIZE=8, BSP_MAX_EXPORT_BATCH_SIZE=4)
    rig.add(range(1, 41))
    assert agent.health("queue_depth") == 8
    rig.peer.default.gate.set()
    rig.drain()
    assert rig.arrived() == list(range(1, 41))


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_after_a_kill_only_what_was_not_delivered_is_sent(receiver, exporter, tmp_path, protocol):
    rig = Rig(lambda: receiver(protocol), exporter, tmp_path / "store")
    rig.start()
    rig.add([1, 2])
    rig.add([3], slice_=7)
    rig.drain()
    rig.fail(4)
    rig.add([5, 6], slice_=7)
    rig.add([7], slice_=8)
    for _ in range(2):
        rig.restart()
        rig.drain()
        assert rig.arrived() == [1, 2, 3, 4, 5, 6, 7]


def test_a_replayed_span_is_the_one_that_would_have_been_sent(rig):
    limits = {"SPAN_ATTRIBUTE_COUNT_LIMIT": 5, "SPAN_EVENT_COUNT_LIMIT": 1}
    rig.peer.default = Reply(rig.peer.UNAVAILABLE)
    rig.start(**limits).add_spans(full_span(), **AGENT)
    first = wait_for(lambda: rig.peer.calls, "an attempt")[0].request
    rig.restart(**limits)
    rig.drain()
    assert rig.peer.accepted("traces") == [first]


def test_an_exit_sends_what_it_can_and_leaves_the_rest(rig):
    agent = rig.start()
    rig.fail(1)
    rig.add(range(2, 101))
    assert "100 spans wait in the store" in agent.flush(0)
    assert rig.restart(rate=1).flush(60) == "40 spans wait in the store"
    assert rig.restart(rate=1).flush(60) == ""
    assert rig.arrived() == list(range(1, 101))


def test_a_backlog_goes_at_its_rate_and_new_spans_go_beside_it(rig):
    rig.start()
    rig.fail(1)
    rig.add(range(2, 31))
    rig.restart(rate=10)
    rig.tick()
    assert rig.arrived() == list(range(1, 11))
    rig.add([99], slice_=7)
    rig.add([31, 32])
    rig.tick()
    assert rig.arrived()[10:] == [99, *range(11, 23)]


def test_a_batch_that_is_refused_for_good_blocks_nothing_and_is_not_sent_again(rig):
    rig.start()
    rig.fail(1)
    rig.add(range(2, 6))
    rig.restart(BSP_MAX_EXPORT_BATCH_SIZE=1)
    rig.peer.script = [Reply(), Reply(rig.peer.INVALID)]
    rig.drain()
    assert rig.dropped("refused") == 1
    rig.restart()
    rig.drain()
    assert rig.arrived() == [1, 3, 4, 5]


def test_at_the_cap_the_oldest_slices_go_and_are_counted(rig):
    rig.start(cap=100_000)
    rig.fail(1)
    for number in range(20):
        rig.add(range(10 * number + 2, 10 * number + 12), slice_=number)
    rig.agent.run("tick")
    evicted = rig.dropped("evicted")
    assert 100 < evicted < 200
    rig.peer.default = Reply()
    rig.drain()
    assert rig.arrived() == [1, *range(2 + evicted, 202)]
    assert rig.dropped("evicted") == evicted


@pytest.mark.parametrize(("sent", "unsent"), [(60, 20), (10, 200)])
def test_a_file_that_lost_its_older_half(rig, sent, unsent):
    rig.start(cap=100_000)
    rig.add(range(1, sent + 1))
    rig.drain()
    rig.fail(sent + 1)
    rig.add(range(sent + 2, sent + unsent + 1))
    (file,) = rig.store.glob("*.jsonl")
    kept = file.read_text().count("\n")
    assert kept < sent + unsent
    rig.restart()
    rig.drain()
    lost = max(unsent - kept, 0)
    assert rig.arrived()[sent:] == list(range(sent + lost + 1, sent + unsent + 1))
    assert (rig.dropped("evicted"), lost > 0) == (lost, unsent == 200)


def test_those_who_share_a_store_send_only_their_own(rig):
    other = rig.start(replay=False, TRACES_EXPORTER="none")
    rig.start()
    rig.fail(1)
    for number in (2, 3):
        other.add_spans(span(100 + number), **EXEC)
        rig.add([number])
    other.add_spans(span(104), **EXEC)
    rig.restart(replay=False)
    rig.tick()
    assert (rig.agent.flush(), rig.arrived()) == ("", [])
    rig.restart()
    rig.drain()
    assert rig.arrived() == [1, 2, 3]


def test_a_second_agent_on_a_store_leaves_the_backlog_to_the_first(rig, receiver):
    first = rig.start()
    rig.fail(1)
    rig.add([2])
    rig.peer = receiver()
    second = rig.start()
    second.run("tick")
    assert (rig.backlog(), second.log().count("another agent has it")) == (0, 1)
    first.kill()
    rig.drain()
    assert rig.arrived() == [1, 2]


def test_damage_costs_only_itself(rig):
    rig.start()
    rig.fail(1)
    rig.add([2, 3, 4])
    rig.agent.kill()
    (file,) = rig.store.glob("*.jsonl")
    file.write_text(file.read_text().replace('"span 2"', "span 2")[:-300])
    table = rig.store / ".unsent.v1"
    table.write_bytes(random.Random(1).randbytes(256) + table.read_bytes() + b"run-")
    rig.restart()
    rig.add([5])
    rig.drain()
    assert rig.arrived() == [1, 3, 5]
    assert rig.dropped("damaged") + rig.dropped("evicted") == 2


def test_the_stored_format_of_version_1(rig):
    rig.start(replay=False, TRACES_EXPORTER="none")
    rig.add([1, 2, 3], slice_=7)
    row = "slice-f0f1f2f3f4f5f6f7f8f9fafbfcfdfeff-7.jsonl b06129fd 2 2900"
    (rig.store / ".unsent.v1").write_text(f"{'':127}\n{row:127}\n")
    rig.restart()
    assert rig.backlog() == 2900
    rig.drain()
    assert rig.arrived() == [2, 3]


def test_the_table_stays_small(rig):
    rig.start()
    for number in range(1, 600):
        rig.add([number], slice_=number)
    rig.drain()
    assert len(rig.arrived()) == 599
    assert (rig.store / ".unsent.v1").stat().st_size <= 256 * 128


def test_kills_at_random_moments_lose_no_span(rig):
    chance, count = random.Random(5), 0
    rig.start(rate=3)
    for _ in range(150):
        action = chance.choices(["add", "tick", "fail", "kill"], [6, 4, 1, 1])[0]
        if action == "add":
            rig.add(range(count + 1, (count := count + 3) + 1), slice_=chance.randrange(3))
        elif action == "tick":
            rig.agent.run("tick")
        elif action == "fail":
            rig.peer.default = Reply(rig.peer.UNAVAILABLE)
        else:
            rig.restart(rate=3)
    rig.restart()
    rig.drain()
    assert set(rig.arrived()) == set(range(1, count + 1))
