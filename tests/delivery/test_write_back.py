from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from daybook.api.deliveries import DeliveryFilter
from daybook.common.errors import DaybookError
from daybook.ledger import kept_connections, silence
from daybook.ledger.database import Database
from daybook.ledger.reminders import write_backs
from sandbox.process import wait_until
from sandbox.receiver import Reply
from sandbox.relay import relay
from tests.reminders.harness import QUICK_RETRY
from tests.reminders.test_concurrent_calls import session

QUERY = """select 'bill:' || id as subject, 7 as version, due_at, payer as subscriber, 'webhook' as channel,
           url as address, '{}' as payload, settled as skip from bills where marks = 0"""
MARK = "update bills set marks = marks + 1, sent = :sent where 'bill:' || id = :subject"


@pytest.fixture
def billing(harness, hooks):
    harness.conn.execute(
        "create table bills (id int, due_at timestamptz, payer text, marks int default 0, sent boolean,"
        f" settled boolean, url text default '{hooks.url()}')"
    )
    configure(harness)
    harness.scan()
    return harness


def configure(harness, statement=MARK, query=QUERY, **source):
    source |= {"query": query, "on_delivered": statement}
    harness.configure({"retry": QUICK_RETRY}, sources={"bills": source})


def bill(harness, number, ago="0 s", payer="ada"):
    harness.conn.execute(t"insert into bills values ({number}, now() - {ago}::interval, {payer})")


def marks(harness):
    return harness.value("select array_agg(marks order by id) from bills")


def sent(hooks):
    return sorted(int(request.json["subject"].removeprefix("bill:")) for request in hooks.requests)


def test_it_runs_once_with_bound_values(billing, hooks):
    billing.conn.execute(
        "create table log (subject text, version bigint, subscriber text, due_at timestamptz, note text)"
    )
    configure(
        billing,
        "insert into log values (:subject, :VERSION, :subscriber, :due_at, ':last; 100%' || :channel); -- x",
        f"{QUERY} or :resend",
    )
    hooks.script("/hook", Reply(503))
    bill(billing, 1, payer=(payer := "o'brien'); drop table bills; -- %s $1 :subject"))
    billing.scan()
    with billing.worker():
        billing.wait_for(delivered=1)
    delivery = billing.delivery()
    logged = billing.conn.execute("select * from log").fetchall()
    assert [list(row.values()) for row in logged] == [
        ["bill:1", 7, payer, delivery["due_at"], ":last; 100%webhook"]
    ]

    assert billing.call("resend", payer, delivery["id"])
    assert billing.drain()["delivered"] == 1
    assert billing.value("select count(*) from log") == 1


def test_it_runs_in_the_transaction_that_records_the_success(billing):
    billing.conn.execute("create table log (same boolean)")
    configure(
        billing,
        "insert into log select xmin = pg_current_xact_id()::xid from daybook.deliveries where subject = :subject",
    )
    bill(billing, 1)
    billing.drain()
    assert billing.value("select array_agg(same) from log") == [True]


def test_history_is_not_sent_and_a_row_that_appears_later_is_however_old(harness, hooks):
    harness.conn.execute(
        "create table bills (id int, due_at timestamptz, payer text, marks int default 0, sent boolean,"
        f" settled boolean, url text default '{hooks.url()}')"
    )
    bill(harness, 1, "1 minute")
    bill(harness, 2, "20 years")
    configure(harness, expires_after="15000 days")
    harness.drain()
    assert ({each["reason_code"] for each in harness.deliveries()}, harness.alerts()) == (
        {"before_first_scan"},
        {},
    )
    for number, ago in ((3, "5 minutes"), (4, "2 days"), (5, "30 years"), (6, "50 years")):
        bill(harness, number, ago)
    assert [finding.code for finding in harness.reminders.explain("bill:4").findings] == ["awaiting_scan"]
    harness.drain()
    assert (sent(hooks), marks(harness)) == ([3, 4, 5], [0, 0, 1, 1, 1, 0])
    assert harness.alerts()["expired_deliveries"].count == 1

    harness.scan("backfill", harness.now() - timedelta(days=10_000), harness.now())
    harness.drain()
    assert sent(hooks) == [1, 2, 3, 4, 5]


def test_a_changed_query_sends_no_past_under_new_keys(billing, hooks):
    billing.pass_time("2 days")
    billing.scan()
    bill(billing, 1, "3 days")
    bill(billing, 2, "1 day")
    configure(billing, query=QUERY.replace("7 as version", "8 as version"))
    billing.drain()
    bill(billing, 3, "100 days")
    billing.drain()
    reasons = {each["subject"]: each["reason_code"] for each in billing.deliveries()}
    assert (reasons, sent(hooks)) == (
        {"bill:1": "before_first_scan", "bill:2": "too_late", "bill:3": None},
        [3],
    )


@pytest.mark.parametrize(
    "obstacle",
    [
        "alter table bills add constraint obstacle check (id <> 2 or marks = 0)",
        "alter table bills add constraint obstacle unique (payer, marks) deferrable initially deferred",
    ],
)
def test_a_failure_repeats_nothing_holds_up_nothing_shows_and_is_tried_again(billing, hooks, obstacle):
    for number in (1, 2, 3):
        bill(billing, number, payer=f"payer {number}")
    billing.conn.execute(f"insert into bills values (4, now(), 'payer 2', 1); {obstacle}")
    billing.drain()
    billing.grow_old("100 days")
    billing.drain()
    assert (sent(hooks), marks(billing)) == ([1, 2, 3], [1, 0, 1, 1])
    assert '"obstacle"' in billing.alerts()["broken_source"].problem
    assert '"obstacle"' in billing.delivery(subject="bill:2")["write_back"]["problem"]

    billing.conn.execute("alter table bills drop constraint obstacle")
    billing.drain()
    assert (sent(hooks), marks(billing), billing.alerts()) == ([1, 2, 3], [1, 1, 1, 1], {})


def test_a_locked_row_is_written_once_it_is_free(billing, hooks, database):
    bill(billing, 1)
    bill(billing, 2)
    billing.scan()
    with ExitStack() as worker:
        with session(database, "read committed") as app:
            app.execute("select from bills where id = 1 for update")
            worker.enter_context(billing.worker())
            billing.wait_for(delivered=2)
            wait_until(lambda: marks(billing) == [0, 1], "the row that is free")
            assert "lock timeout" in billing.alerts()["broken_source"].problem
        wait_until(lambda: marks(billing) == [1, 1], "the write-back")
    assert sent(hooks) == [1, 2]


def test_a_statement_that_hangs_delays_no_record_for_long_and_can_be_given_up(billing, hooks):
    configure(billing, "select pg_sleep(600), :subject", timeout="1 second")
    for number in range(20):
        bill(billing, number)
    billing.subscribe(address=hooks.url())
    billing.scan()
    billing.publish()
    with billing.worker():
        billing.wait_for(delivered=21)
        wait_until(lambda: "broken_source" in billing.alerts(), "the alert")
    assert len(hooks.requests) == 21
    assert len(billing.project.json("reminders", "write-backs")) == 20
    assert billing.reminders.dismiss_write_backs("bills") == 20
    assert billing.alerts() == {}


def test_a_statement_that_ends_its_session_causes_no_second_send(billing, hooks):
    configure(billing, "select pg_terminate_backend(pg_backend_pid()), :subject")
    bill(billing, 1)
    billing.drain()
    configure(billing)
    billing.drain()
    assert (sent(hooks), marks(billing), billing.outcomes()) == ([1], [1], ["delivered"])


def test_last_waits_for_every_recipient(billing, hooks):
    configure(billing, f"{MARK} and :last")
    for payer in ("ada", "bob"):
        bill(billing, 1, payer=payer)
    billing.conn.execute(
        t"update bills set url = {hooks.script('/bob', Reply(503), Reply(503))} where payer = 'bob'"
    )
    billing.scan()
    with billing.worker():
        billing.wait_for(delivered=2)
    assert marks(billing) == [1, 1]


@pytest.mark.parametrize("ending", ["withdrawn", "forgotten", "dismissed"])
def test_last_comes_true_where_the_final_recipient_is_never_sent(billing, hooks, ending):
    configure(billing, f"{MARK} and :last")
    for payer in ("ada", "bob"):
        bill(billing, 1, payer=payer)
    billing.conn.execute(t"update bills set url = {hooks.script('/bob', Reply(410))} where payer = 'bob'")
    billing.drain()
    assert marks(billing) == [0, 0]
    if ending == "withdrawn":
        billing.conn.execute("delete from bills where payer = 'bob'")
        billing.endpoints.enable(billing.endpoints.find(hooks.url("/bob")))
    elif ending == "forgotten":
        billing.reminders.forget("bob")
    else:
        billing.context.deliveries.dismiss(DeliveryFilter(subscriber="bob"), "grace")
    for _ in range(2):
        billing.drain()
        assert billing.value("select array[marks, sent::int] from bills where payer = 'ada'") == [1, 0]
    assert billing.value("select count(*) from daybook.partly_written_back") == 0


def test_a_skipped_row_is_written_back_and_not_sent(billing, hooks):
    bill(billing, 1)
    bill(billing, 2)
    billing.conn.execute("update bills set settled = id = 2")
    billing.drain()
    assert (sent(hooks), billing.value("select array_agg(sent order by id) from bills")) == (
        [1],
        [True, False],
    )
    assert billing.value("select count(*) from daybook.deliveries_for('ada')") == 1


def test_a_resend_of_a_row_that_was_marked_is_refused_with_the_reason(billing):
    bill(billing, 1)
    billing.drain()
    its_id = billing.delivery()["id"]
    assert billing.value("select can_resend from daybook.deliveries_for('ada')") is False
    assert not billing.call("resend", "ada", its_id)
    assert "no :resend" in billing.context.deliveries.resend(its_id, "grace").text


def test_a_query_with_resend_finds_a_marked_row_for_a_resend_alone(billing, hooks):
    configure(billing, query=f"{QUERY} or :RESEND")
    hooks.script("/hook", Reply(), *[Reply(500)] * 3)
    for number in (1, 2):
        bill(billing, number)
        billing.scan()
        with billing.worker():
            wait_until(lambda: "pending" not in billing.states(), "its last attempt")
    billing.conn.execute("update bills set marks = 1")
    first = billing.delivery(subject="bill:1")["id"]
    assert billing.call("resend", "ada", first) and billing.replay(subject="bill:2")
    billing.drain()
    assert (sent(hooks), marks(billing)) == ([1, 1, 2, 2, 2], [1, 1])

    billing.conn.execute("delete from bills")
    assert billing.call("resend", "ada", first)
    billing.drain()
    assert [(each["state"], each["reason_code"]) for each in billing.deliveries()] == [
        ("delivered", "withdrawn"),
        ("cancelled", "withdrawn"),
    ]


def test_a_bad_statement_is_named_before_anything_is_sent(billing):
    for statement, words in {
        "update bills set marks = 1 where id = :id": "there is no :id",
        "update bills set marks = 1 where payer = ':subscriber'": "without quotes",
        f"{MARK}; commit": "more than one statement",
    }.items():
        with pytest.raises(DaybookError, match=words):
            configure(billing, statement)
    bill(billing, 1)
    window = billing.now() - timedelta(hours=1), billing.now()
    configure(billing)
    assert (billing.reminders.preview("bills", *window).total, marks(billing)) == (1, [0])
    configure(billing, "update bills set marks = 1 where id = :subscriber")
    with pytest.raises(DaybookError, match=r"on_delivered failed: .* integer = text"):
        billing.reminders.preview("bills", *window)


@pytest.mark.parametrize("settled", [False, True], ids=["sent", "skipped"])
def test_it_runs_once_where_the_reply_to_its_commit_is_lost(billing, monkeypatch, settled):
    record = write_backs.record

    def record_unheard(*arguments):
        record(*arguments)
        raise psycopg.OperationalError("the connection is lost")

    monkeypatch.setattr(write_backs, "record", record_unheard)
    bill(billing, 1)
    billing.conn.execute(t"update bills set settled = {settled}")
    billing.drain()
    billing.drain()
    assert (marks(billing), billing.reminders.write_backs()) == ([1], [])


def test_finding_the_last_recipient_does_not_read_all_who_have_had_it(billing):
    billing.conn.execute("insert into bills select 1, now(), n from generate_series(1000, 1499) n")
    billing.scan()
    billing.conn.execute("update daybook.deliveries set state = 'delivered' where subscriber < '1490'")
    read = "select idx_tup_fetch + seq_tup_read from pg_stat_xact_user_tables where relname = 'deliveries'"
    with billing.conn.transaction():
        before = billing.value(read)
        assert billing.call("is_last_recipient", "bill:1", 7) is False
        assert billing.value(read) - before < 50


def ada_sent_and_bob_waiting(billing, hooks):
    for payer in ("ada", "bob"):
        bill(billing, 1, payer=payer)
    billing.conn.execute(t"update bills set url = {hooks.script('/bob', Reply(410))} where payer = 'bob'")
    billing.drain()


def test_last_is_not_run_again_for_a_recipient_who_is_being_sent_it_again(billing, hooks):
    billing.conn.execute("create table log (subscriber text, last boolean, sent boolean)")
    billing.configure(
        {"retry": {"first_delay": "1 hour"}},
        sources={
            "bills": {
                "query": f"{QUERY} or :resend",
                "on_delivered": "insert into log values (:subscriber, :last, :sent)",
            }
        },
    )
    ada_sent_and_bob_waiting(billing, hooks)
    hooks.script("/hook", Reply(503))
    assert billing.call("resend", "ada", billing.delivery(subscriber="ada")["id"])
    billing.drain()
    billing.context.deliveries.dismiss(DeliveryFilter(subscriber="bob"), "grace")
    billing.drain()
    assert [tuple(row.values()) for row in billing.conn.execute("table log")] == [
        ("ada", False, True),
        ("bob", True, False),
    ]


def test_last_comes_true_after_the_source_is_renamed(billing, hooks):
    configure(billing, statement := f"{MARK} and :last")
    ada_sent_and_bob_waiting(billing, hooks)
    billing.configure(
        {"retry": QUICK_RETRY}, sources={"invoices": {"query": QUERY, "on_delivered": statement}}
    )
    billing.drain()
    billing.context.deliveries.dismiss(DeliveryFilter(subscriber="bob"), "grace")
    billing.drain()
    billing.drain()
    assert marks(billing) == [1, 1]


def test_write_backs_go_on_when_all_connections_stop_answering(billing, hooks, server, monkeypatch):
    monkeypatch.setattr(silence, "SILENCE_SECONDS", 2)
    monkeypatch.setattr(kept_connections, "PING_SECONDS", 0.2)
    monkeypatch.setattr("daybook.delivery.write_back.SLOW_SECONDS", 0.1)
    source = {"query": QUERY, "on_delivered": f"{MARK} and :last", "timeout": "2 seconds"}
    billing.configure({"retry": QUICK_RETRY}, sources={"bills": source})
    ada_sent_and_bob_waiting(billing, hooks)
    direct, owe_last, looks = billing.context, write_backs.owe_last, []
    monkeypatch.setattr(write_backs, "owe_last", lambda *given: looks.append(1) or owe_last(*given))
    with relay(server.port) as balancer:
        database = Database(make_conninfo(direct.database.dsn, port=balancer.port))
        billing.context = replace(direct, database=database)
        billing.subscribe("eve")
        with billing.worker():
            billing.publish()
            wait_until(lambda: looks and hooks.at("/eve"), "the worker to be under way")
            balancer.go_quiet()
            direct.deliveries.dismiss(DeliveryFilter(subscriber="bob"), "grace")
            wait_until(lambda: marks(billing) == [1, 1], "the statement with :last")


def test_a_success_is_recorded_though_its_write_back_gets_no_answer(billing, monkeypatch):
    monkeypatch.setattr(silence, "SILENCE_SECONDS", 2)
    monkeypatch.setattr(write_backs, "record", lambda conn, *_: conn.execute("select pg_sleep(3600)"))
    bill(billing, 1)
    billing.drain()
    billing.drain()
    assert (billing.states(), marks(billing)) == ({"delivered": 1}, [1])
