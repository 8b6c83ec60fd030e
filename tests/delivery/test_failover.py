"""A worker outlasts a server that turns read-only, and a connection that stops answering."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from daybook.ledger import kept_connections, silence
from daybook.ledger.database import Database, now, scalar
from daybook.ledger.lease import Lease
from daybook.ledger.upgrade import migrate
from sandbox.postgres import postgres
from sandbox.process import wait_until
from sandbox.relay import relay
from tests.conftest import Project
from tests.reminders.harness import ReminderHarness


@pytest.fixture
def balancer(server):
    with relay(server.port) as started:
        yield started


def through(balancer, database):
    return Database(make_conninfo(database.dsn, port=balancer.port))


def set_read_only(harness, value):
    name = harness.conn.info.dbname
    harness.conn.execute(t"alter database {name:i} set default_transaction_read_only = {value:l}")


def test_a_worker_that_reconnects_to_a_standby_waits_for_its_promotion(hooks, tmp_path, caplog):
    with postgres(fsync="off") as primary, relay(primary.port) as balancer:
        project = Project(tmp_path, through(balancer, Database(primary.dsn())))
        with project.database.connect() as conn:
            migrate(conn)
            harness = ReminderHarness(project, conn, hooks)
            harness.configure()
            harness.subscribe()
            harness.publish("before")
            with postgres(replica_of=primary, fsync="off") as standby, harness.worker():
                harness.wait_for(delivered=1)
                standby.catch_up(primary)
                balancer.target_port = standby.port
                primary.stop()
                wait_until(lambda: "the server is read-only" in caplog.text, "the worker to say why it waits")
                standby.promote()
                with project.database.connect() as harness.conn:
                    harness.publish("after")
                    harness.wait_for(delivered=2)
    assert [request.json["subject"] for request in hooks.requests] == ["before", "after"]


@pytest.mark.parametrize("wish", [{}, {"target_session_attrs": "read-write"}], ids=["any", "read-write"])
def test_a_worker_that_starts_on_a_read_only_server_waits(harness, caplog, monkeypatch, wish):
    monkeypatch.setattr("daybook.delivery.starting.RETRY_SECONDS", 0.05)
    harness.subscribe()
    harness.publish()
    set_read_only(harness, "on")
    harness.context = replace(
        harness.context, database=Database(make_conninfo(harness.project.database.dsn, **wish))
    )
    with harness.worker():
        wait_until(lambda: caplog.text.count("read-only") > 2, "the worker to say why it waits")
        set_read_only(harness, "off")
        harness.wait_for(delivered=1)


def test_a_lease_outlives_a_connection_that_stops_answering(database, conn, balancer):
    def expiry():
        return scalar(conn, "select expires_at from daybook.leases")

    with Lease(through(balancer, database), "job", timedelta(seconds=6)) as lease:
        first = expiry()
        wait_until(lambda: expiry() > first, "a renewal")
        balancer.go_quiet()
        quiet_at = now(conn)
        wait_until(lambda: expiry() > quiet_at + lease.term + timedelta(seconds=1), "another")
        lease.check()


def test_a_worker_carries_on_when_all_its_connections_stop_answering(harness, balancer, monkeypatch, caplog):
    monkeypatch.setattr(silence, "SILENCE_SECONDS", 2)
    monkeypatch.setattr(kept_connections, "PING_SECONDS", 0.2)
    harness.context = replace(harness.context, database=through(balancer, harness.project.database))
    harness.subscribe()
    harness.publish("before")
    with harness.worker():
        harness.wait_for(delivered=1)
        balancer.go_quiet()
        harness.publish("after")
        harness.wait_for(delivered=2)
    assert "The database has not answered for 2 seconds." in caplog.text


def test_a_lock_on_the_queue_is_waited_out_and_not_taken_for_silence(harness, database, monkeypatch, caplog):
    monkeypatch.setattr(silence, "SILENCE_SECONDS", 3)
    monkeypatch.setattr("daybook.delivery.dispatcher.CONTENTION_SECONDS", 0)
    harness.conn.execute(t"alter database {harness.conn.info.dbname:i} set statement_timeout = 900")
    harness.subscribe()
    harness.publish()
    with database.connect() as maintenance:
        maintenance.execute("begin; lock daybook.lanes in share mode")
        with harness.worker():
            wait_until(lambda: "due to lock timeout" in caplog.text, "the worker to say why it waits")
            maintenance.execute("commit")
            harness.wait_for(delivered=1)


def test_a_statement_that_is_given_up_leaves_no_session_waiting(database, conn):
    with conn.transaction(), database.connect() as waiting:
        conn.execute("select pg_advisory_xact_lock(1)")
        pid = [waiting.info.backend_pid]
        with (
            pytest.raises(psycopg.OperationalError, match="no answer"),
            silence.answering_within(waiting, 0.2),
        ):
            waiting.execute("select pg_advisory_xact_lock(1)")
        blocked = "select exists (select from pg_locks where pid = %s and not granted)"
        wait_until(lambda: not scalar(conn, blocked, pid), "the wait to end")


def test_a_cancel_wins_over_a_claim_that_waited_for_a_lock(harness, hooks, database):
    harness.configure({"rate": 100})
    harness.subscribe()
    harness.publish()
    harness.scan()
    has_waited = """select exists (select from pg_stat_activity where datname = current_database()
                    and wait_event_type = 'Lock' and clock_timestamp() - query_start > '1 second')"""
    with ThreadPoolExecutor(1) as thread, database.connect() as maintenance:
        maintenance.execute("begin; select from daybook.endpoints for no key update")
        sending = thread.submit(harness.send)
        wait_until(lambda: harness.value(has_waited), "the exchange to wait")
        assert harness.call("cancel", "order:1")
        maintenance.execute("commit")
        sending.result()
    assert (hooks.requests, harness.states()) == ([], {"cancelled": 1})


def test_a_database_that_is_always_slow_still_has_its_claims_sent(harness, monkeypatch):
    monkeypatch.setattr("daybook.delivery.dispatcher.STALE_SECONDS", 0)
    harness.subscribe()
    harness.publish_many(20)
    harness.drain()
    assert harness.states() == {"delivered": 20}


def test_a_worker_stops_while_the_queue_is_locked(harness, database, monkeypatch, caplog):
    monkeypatch.setattr(silence, "SILENCE_SECONDS", 3)
    monkeypatch.setattr("daybook.delivery.worker.HAND_BACK_SECONDS", 0.2)
    harness.subscribe()
    harness.publish()
    stop = threading.Event()
    with ThreadPoolExecutor(1) as thread, database.connect() as maintenance:
        maintenance.execute("begin; lock daybook.lanes in share mode")
        working = thread.submit(harness.reminders.serve, "tester", stop)
        wait_until(lambda: "lock timeout" in caplog.text, "the wait")
        stop.set()
        wait_until(working.done, "the worker to stop")
