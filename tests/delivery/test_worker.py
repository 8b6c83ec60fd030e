import asyncio
import signal
import threading
import time
from datetime import timedelta

import psycopg
import pytest

from daybook.api.deliveries import DeliveryFilter
from daybook.common.errors import Refused
from daybook.delivery import dispatcher, rations, widening
from daybook.delivery.widening import MOST_IN_A_TICK, TICK_SECONDS, Widening
from sandbox.process import wait_until
from sandbox.receiver import Reply
from tests.reminders.harness import QUICK_RETRY


class Gate:
    """A receiver that answers only when it is let to."""

    def __init__(self, hooks, path):
        self.permits = threading.Semaphore(0)
        hooks.handlers[path] = lambda _: self.permits.acquire() and Reply()

    def open(self):
        self.permits.release(100_000)


def claimed(harness):
    return harness.value("select coalesce(sum(cardinality(sending)), 0) from daybook.lanes")


def test_a_stuck_endpoint_with_a_backlog_delays_no_other(harness, hooks):
    harness.configure({"timeout": "1 hour"})
    gate = Gate(hooks, "/stuck")
    harness.subscribe("stuck", topic="flood")
    harness.subscribe("ada")
    harness.publish_many(20_000, "flood")
    with harness.worker():
        hooks.wait_for(10, "/stuck")
        harness.publish_many(100)
        harness.wait_for(delivered=100, pending=20_000)
        assert len(hooks.at("/stuck")) == claimed(harness) == 10
        harness.reminders.pause("tester")
        gate.open()


def test_busy_endpoints_take_turns_when_a_worker_serves_all_it_can(harness, hooks, monkeypatch):
    monkeypatch.setattr(dispatcher, "MAX_ENDPOINTS", 2)
    monkeypatch.setattr(dispatcher, "TURN_SECONDS", 0)
    for name in ("a", "b", "c"):
        harness.subscribe(name)
    harness.publish_many(300)
    harness.drain()
    paths = [request.path for request in hooks.requests]
    assert set(paths[:300]) == {"/a", "/b", "/c"}
    assert len(paths) == 900


def test_stuck_endpoints_share_a_limit_and_leave_room_for_a_quick_one(harness, hooks, monkeypatch):
    monkeypatch.setattr(widening, "MOST_FURTHER", 300)
    monkeypatch.setattr(widening, "KEPT_FOR_QUICK", 294)
    harness.configure({"timeout": "1 hour"})
    gates = [Gate(hooks, f"/stuck{n}") for n in range(5)]
    monkeypatch.setattr(widening.Widening, "share", 0)
    for n in range(5):
        harness.subscribe(f"stuck{n}", topic="flood")
    harness.subscribe("ada")
    harness.publish_many(50, "flood")
    with harness.worker():
        hooks.wait_for(5 + 6)
        quick = Gate(hooks, "/ada")
        quick.permits.release(20)
        harness.publish_many(100)
        hooks.wait_for(20 + 10, "/ada")
        assert len(hooks.requests) == 5 + 6 + 30
        for gate in (*gates, quick):
            gate.open()
        harness.wait_for(delivered=350)


def test_stuck_endpoints_leave_a_slow_one_its_share(harness, hooks, monkeypatch):
    monkeypatch.setattr(widening, "MOST_FURTHER", 18)
    monkeypatch.setattr(widening, "KEPT_FOR_QUICK", 0)
    harness.configure({"timeout": "1 hour"})
    gates = [Gate(hooks, f"/{name}") for name in ("stuck0", "stuck1", "ada")]
    for n in range(2):
        harness.subscribe(f"stuck{n}", topic="flood")
    harness.subscribe("ada")
    harness.publish_many(20, "flood")
    with harness.worker():
        hooks.wait_for(2 + 18)
        harness.publish_many(20)
        hooks.wait_for(1 + 18 // 3, "/ada")
        for gate in gates:
            gate.open()
        harness.wait_for(delivered=60)


def test_backlogs_take_turns_to_claim_and_each_delivery_goes_once(harness, hooks, monkeypatch):
    monkeypatch.setattr(rations, "USUAL", rations.Ration(endpoints=1, deliveries=5, read_ahead=300))
    monkeypatch.setattr(dispatcher, "HURRY_SECONDS", 0)
    for name in "abcd":
        harness.subscribe(name)
    harness.publish_many(60)
    harness.drain()
    assert {request.path for request in hooks.requests[60:180]} == {"/a", "/b", "/c", "/d"}
    assert (len(hooks.requests), harness.states(), claimed(harness)) == (240, {"delivered": 240}, 0)


def test_concurrency_holds_across_workers(harness, hooks):
    gate = Gate(hooks, "/ada")
    harness.subscribe()
    harness.subscribe("bob", topic="other")
    harness.project.run("endpoints", "limit", hooks.url("/ada"), "--concurrency", 3)
    harness.publish_many(50)
    with harness.worker(), harness.worker():
        hooks.wait_for(3)
        harness.publish_many(20, "other")
        hooks.wait_for(20, "/bob")
        assert len(hooks.at("/ada")) == 3
        gate.open()
        harness.wait_for(delivered=70)
    assert len(hooks.requests) == 70


def test_the_rate_limit_holds_across_workers_and_a_drain_waits_for_it(harness):
    harness.configure({"rate": 20})
    harness.subscribe()
    harness.publish_many(30)
    began = harness.now()
    with harness.worker():
        harness.drain()
        assert harness.states() == {"delivered": 30}
    starts = sorted(delivery["started_at"] for delivery in harness.deliveries())
    assert all(start >= began + timedelta(seconds=(n - 2) / 20) for n, start in enumerate(starts))


def test_the_breaker_rests_a_failing_endpoint_without_using_up_attempts(harness, hooks):
    harness.configure({"concurrency": 1, "breaker": 2, "retry": QUICK_RETRY | {"attempts": 2}})
    hooks.handlers["/ada"] = lambda _: Reply(503)
    harness.subscribe()
    harness.publish_many(40)
    for _ in range(6):
        harness.drain()
        harness.pass_time("10 minutes")
    assert harness.states() == {"pending": 40}
    assert len(hooks.requests) < 20
    assert harness.value("select sum(attempts_used) from daybook.deliveries") == 2
    assert "HTTP 503" in harness.alerts()["failing_endpoint"].problem
    assert "overdue_backlog" not in harness.alerts()

    del hooks.handlers["/ada"]
    harness.drain()
    assert harness.states() == {"delivered": 40}
    assert harness.alerts() == {}


def test_410_disables_the_endpoint_and_enabling_it_sends_what_was_held(harness, hooks):
    harness.configure({"concurrency": 1})
    harness.subscribe(address=hooks.script("/hook", Reply(410)))
    harness.publish_many(5)
    harness.drain()
    harness.publish("later")
    harness.drain()
    assert (len(hooks.requests), harness.states()) == (1, {"rejected": 1, "held": 5})
    assert set(harness.alerts()) == {"disabled_endpoint", "rejected_deliveries"}

    assert harness.endpoints.enable(harness.endpoints.find(hooks.url())).count == 6
    harness.drain()
    assert (harness.states(), harness.alerts()) == ({"delivered": 6}, {})


def test_pending_deliveries_follow_a_subscriber_away_from_a_dead_address(harness, hooks):
    harness.configure({"concurrency": 1, "breaker": 1})
    hooks.handlers["/old"] = lambda _: Reply(503)
    harness.subscribe(address=hooks.url("/old"))
    harness.publish_many(30)
    harness.drain()
    harness.subscribe(address=hooks.url("/new"))
    harness.pass_time("1 minute")
    harness.drain()
    assert len(hooks.at("/new")) == 30


def test_cancelling_thousands_sends_none_and_uses_none_of_the_rate(harness, hooks):
    harness.configure({"rate": 0.01})
    harness.subscribe()
    harness.publish_many(5000)
    harness.publish("wanted")
    harness.scan()
    harness.conn.execute("select daybook.cancel('orders:' || n) from generate_series(1, 5000) n")
    harness.drain()
    assert [request.json["subject"] for request in hooks.requests] == ["wanted"]
    assert harness.states() == {"cancelled": 5000, "delivered": 1}


def test_what_was_claimed_ahead_is_checked_again_after_a_wait(harness, hooks):
    harness.configure({"concurrency": 1, "timeout": "1 hour"})
    gate = Gate(hooks, "/ada")
    gate.permits.release(100)
    harness.subscribe()
    harness.publish_many(300)
    with harness.worker():
        hooks.wait_for(101)
        harness.call("unsubscribe", "orders", "ada")
        wait_until(lambda: claimed(harness) == 1, "the read-ahead to go back")
        gate.open()
        harness.wait_for(delivered=101, cancelled=199)


def test_a_delivery_that_expires_while_it_waits_is_not_sent(harness, hooks):
    harness.subscribe()
    harness.publish(expires_at=harness.now() + timedelta(hours=1))
    harness.scan()
    harness.pass_time("2 hours")
    harness.send()
    assert (hooks.requests, harness.states()) == ([], {"expired": 1})


def test_pause_stops_a_running_worker_until_resume(harness, hooks):
    harness.subscribe()
    with harness.worker():
        harness.project.run("reminders", "pause", "--reason", "bad deploy")
        harness.publish()
        harness.drain()
        assert harness.delivery()["waits_for"] == "sending is paused"
        assert "bad deploy" in harness.alerts()["sending_paused"].problem
        assert hooks.requests == []
        harness.project.run("reminders", "resume")
        harness.wait_for(delivered=1)


def test_a_restored_copy_sends_nothing_even_from_a_running_worker(harness, hooks):
    harness.subscribe()
    harness.publish("before")
    with pytest.raises(Refused, match="another database"), harness.worker() as working:
        harness.wait_for(delivered=1)
        with harness.conn.transaction():
            harness.conn.execute("update daybook.homes set identity = 'production'")
            harness.publish("after")
        working.exception()
    with pytest.raises(Refused, match="another database"):
        harness.reminders.deliver(threading.Event())
    harness.conn.execute("select daybook.fan_out(null, '-infinity', 0, now(), null, now(), 10, 10)")
    with pytest.raises(Refused, match="another database"):
        harness.send()
    assert (len(hooks.requests), harness.states()) == (1, {"delivered": 1, "pending": 1})


def test_a_running_worker_teaches_the_ledger_a_restarted_server_and_stops_in_a_clone(harness, monkeypatch):
    monkeypatch.setattr(dispatcher, "UPKEEP_SECONDS", 0.05)
    harness.subscribe()
    harness.publish()
    restarted = "update daybook.homes set server_started_at = '2020-01-01Z'"
    with pytest.raises(Refused, match="another database"), harness.worker() as working:
        harness.wait_for(delivered=1)
        harness.conn.execute(restarted)
        learned = "select server_started_at = pg_postmaster_start_time() from daybook.homes order by id desc"
        wait_until(lambda: harness.value(learned), "the ledger to learn of the new server")
        harness.conn.execute(restarted + ", addresses = '{production:5432/app}'")
        working.exception(10)


def test_a_pending_delivery_in_a_clone_says_that_it_waits_for_confirmation(harness):
    harness.subscribe()
    harness.publish()
    harness.scan()
    assert harness.delivery()["wait_code"] == "no_worker"
    harness.conn.execute(
        "update daybook.homes set server_started_at = '2020-01-01Z', addresses = '{elsewhere}'"
    )
    assert harness.delivery()["wait_code"] == "unconfirmed_copy"
    with pytest.raises(Refused, match="another database"):
        harness.send()


@pytest.mark.parametrize("busy", [False, True])
def test_a_worker_stops_when_its_ledger_is_upgraded(harness, hooks, monkeypatch, busy):
    monkeypatch.setattr(dispatcher, "UPKEEP_SECONDS", 3600 if busy else 0.05)
    harness.subscribe()
    harness.publish()
    with pytest.raises(psycopg.DatabaseError, match="was upgraded to version"), harness.worker() as working:
        harness.wait_for(delivered=1)
        with harness.conn.transaction():
            harness.conn.execute(
                "insert into daybook.migrations select max(number) + 1 from daybook.migrations"
            )
            if busy:
                harness.publish("afterwards")
        working.exception(10)
    assert len(hooks.requests) == 1


def test_sigterm_finishes_what_is_in_flight_and_hands_back_the_rest(harness, hooks):
    gate = Gate(hooks, "/ada")
    harness.subscribe()
    harness.publish_many(2000)
    process = harness.project.start("worker")
    hooks.wait_for(10)
    process.send_signal(signal.SIGTERM)
    gate.open()
    process.communicate()
    assert process.returncode == 0
    assert harness.states()["delivered"] == len(hooks.requests) < 2000
    assert harness.value("select count(*) from daybook.leases where name like 'deliver:%'") == 0
    assert harness.value("select array_agg(distinct outcome) from daybook.delivery_attempts") == ["delivered"]


def test_an_attempt_that_outlasts_the_stop_is_unknown(harness, hooks, monkeypatch):
    monkeypatch.setattr(dispatcher, "GRACE_SECONDS", 0)
    gate = Gate(hooks, "/ada")
    harness.subscribe()
    harness.publish()
    with harness.worker():
        hooks.wait_for(1)
    gate.open()
    assert (harness.outcomes(), harness.states()) == (["unknown"], {"pending": 1})


def test_a_worker_whose_lease_runs_out_mid_batch_records_nothing_more(harness, hooks):
    harness.configure({"concurrency": 2, "timeout": "1 hour"})
    gate = Gate(hooks, "/ada")
    harness.subscribe()
    harness.publish_many(6)
    frozen = harness.project.start("worker")
    try:
        first_two = {request.id for request in hooks.wait_for(2)}
        frozen.send_signal(signal.SIGSTOP)
        gate.open()
        harness.conn.execute("update daybook.leases set expires_at = now() where owner is not null")
        assert harness.drain()["delivered"] == 6
        frozen.send_signal(signal.SIGCONT)
        harness.publish("afterwards")
        harness.wait_for(delivered=7)
    finally:
        frozen.kill()
        frozen.communicate()
    for delivery in harness.deliveries():
        expected = ["unknown", "delivered"] if str(delivery["id"]) in first_two else ["delivered"]
        assert harness.outcomes(ids=[delivery["id"]]) == expected
    assert len(hooks.requests) == 9


def test_a_reply_from_the_database_that_is_lost_causes_no_repeat(harness, hooks, monkeypatch):
    exchange, calls = dispatcher.Queue.exchange, iter(range(10**9))

    async def lossy(*arguments):
        answer = await exchange(*arguments)
        if next(calls) % 3 == 0:
            raise dispatcher.psycopg.OperationalError("connection lost after the commit")
        return answer

    monkeypatch.setattr(dispatcher.Queue, "exchange", lossy)
    for name in "abc":
        harness.subscribe(name)
    harness.publish_many(50)
    harness.drain()
    assert harness.states() == {"delivered": 150}
    assert len(hooks.requests) == harness.value("select count(*) from daybook.delivery_attempts") == 150


def test_an_overdue_backlog_raises_an_alert_that_says_why(harness):
    harness.subscribe()
    harness.publish_many(3)
    harness.scan()
    assert harness.alerts() == {}
    harness.pass_time("10 minutes")
    assert (
        harness.alerts()["overdue_backlog"].count,
        harness.reminders.figures()["deliveries_overdue"],
    ) == (
        3,
        3,
    )
    harness.context = harness.project.configure("reminders: {channels: {other: {type: webhook}}}")
    harness.drain()
    assert "no longer in daybook.yaml" in harness.alerts()["overdue_backlog"].action
    assert harness.states() == {"pending": 3}


def test_lateness_tells_scan_delay_from_queue_delay(harness):
    harness.subscribe()
    harness.publish_many(4)
    harness.pass_time("1 hour")
    harness.scan()
    harness.pass_time("10 minutes")
    harness.send()
    (row,) = harness.context.deliveries.lateness(
        harness.now() - timedelta(hours=1), harness.now(), timedelta(days=100_000)
    )
    assert (row.deliveries, row.scan_mean // 600, row.queue_max // 600) == (4, 6, 1)


def test_deliveries_are_paged_by_key(harness):
    harness.subscribe()
    harness.publish_many(25)
    harness.scan()
    seen = []
    while page := harness.context.deliveries.find(
        DeliveryFilter(state="pending"), seen[-1].id if seen else None, 10
    ):
        seen += page
    assert [row.subject for row in seen] == [f"orders:{n}" for n in range(25, 0, -1)]


def test_a_drain_does_not_wait_out_the_rest_of_a_breaker_that_was_tried_again(harness, hooks):
    harness.configure({"concurrency": 1, "breaker": 1})
    harness.subscribe(address=hooks.url())
    harness.publish_many(3)
    harness.scan()
    harness.conn.execute("update daybook.endpoints set failures = 1, not_before = now() + '1 day'")
    harness.drain()
    harness.endpoints.enable(harness.endpoints.find(hooks.url()))
    harness.drain()
    assert len(hooks.requests) == 3


def test_lowering_an_endpoints_concurrency_takes_hold_in_a_busy_worker(harness, hooks):
    harness.configure({"timeout": "1 hour"})
    gate = Gate(hooks, "/ada")
    harness.subscribe()
    harness.publish_many(2000)
    with harness.worker():
        gate.permits.release(200)
        hooks.wait_for(210)
        harness.endpoints.limit(harness.endpoints.find(hooks.url("/ada")), 2, None)
        gate.permits.release(1000)
        hooks.wait_for(1202)
        wait_until(lambda: claimed(harness) == 2, "two requests in flight")
        assert len(hooks.requests) == 1202
        gate.open()


def test_a_worker_that_is_behind_opens_further_connections_slowly_and_in_turn():
    turns = []

    async def scenario():
        widening = Widening()
        for name in "ab":
            widening.ask(lambda name=name: not turns.append(name))
        running = asyncio.create_task(widening.run())
        while len(turns) <= MOST_IN_A_TICK + 1:
            await asyncio.sleep(0)
            ticks.append(len(turns))
            time.sleep(TICK_SECONDS * 2)
        running.cancel()

    ticks = []
    asyncio.run(scenario())
    assert sorted(set(ticks)) == [MOST_IN_A_TICK, MOST_IN_A_TICK + 1, MOST_IN_A_TICK + 2]
    assert "".join(turns) == "ab" * (len(turns) // 2)
