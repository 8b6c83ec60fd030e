import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psycopg
import pytest

from daybook.common.errors import Refused
from daybook.ledger.database import Database
from daybook.ledger.retention import erasures
from daybook.retention.erasure.standing import standings
from daybook.retention.policy.rule import Rule
from daybook.retention.purge import locking, steps
from sandbox.process import wait_until

ALONE = {"delete_with": None, "cascade": None}


def test_a_request_is_reported_approved_carried_out_and_receipted(app, shop):
    shop.open().policy()
    request = shop.erase(2)
    assert shop.erase("02") == request
    run = shop.run()
    assert (run.status, run.detail["report"]["reasons"]["eligible"]["sample"]) == ("reported", ["2"])
    assert shop.standing(2) == ("blocked", "Nothing is deleted until someone approves version 1.")
    app.context.retention.approve("customers", "approver")
    assert shop.standing(2) == ("waiting", "The next run erases it.")
    assert shop.run().status == "verified"
    assert (app.ids("customers"), app.ids("orders"), app.ids("comments")) == (
        [1, 3],
        [1, 2, 5, 6],
        [1, 2, 4, 5, 6],
    )
    receipt = shop.receipt(2)
    assert {each.table: each.deleted for each in receipt.tables} == {
        "public.customers": 1,
        "public.orders": 2,
        "public.order_lines": 6,
        "public.comments": 1,
    }
    assert (receipt.kept, receipt.approved_by, receipt.verification) == (
        [],
        "approver",
        "The run passed every check",
    )
    assert (shop.erase(2), shop.withdraw(2), shop.alerts()) == (request, False, [])
    explained = app.explain(2, "customers")
    assert (explained.deletions[0].age, explained.request) == (receipt.requested_at, request)
    assert app.explain(1, "customers").state == "not_requested"


def test_a_request_is_part_of_the_applications_transaction_and_needs_no_right_on_a_table(app, shop):
    shop.open().approved()
    role = f"shop_{uuid.uuid4().hex}"
    app.sql(f"create role {role}; grant usage on schema daybook to {role}")
    with pytest.raises(psycopg.errors.InsufficientPrivilege), app.conn.transaction():
        app.sql(f"set local role {role}")
        shop.erase(1)
    app.sql(f"grant execute on function daybook.erase, daybook.withdraw_erasure to {role}")
    for key, undone in ((1, True), (2, False)):
        with app.conn.transaction(force_rollback=undone):
            app.sql(f"set local role {role}")
            shop.erase(key), shop.erase(3)
            assert shop.withdraw(3)
    with pytest.raises(psycopg.errors.InsufficientPrivilege), app.conn.transaction():
        app.sql(
            f"set local role {role}; select daybook.request_erasure('customers', '1', null, 'someone else')"
        )
    shop.run()
    assert app.ids("customers") == [1, 3]


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        ("'customers', 9", "public.customers has no row with this key"),
        ("'customers', 'one'", "cannot be a key of public.customers. Give a value of id"),
        ("'customers', '1 or true'", "cannot be a key"),
        ("'customers', 1.5", "cannot be a key"),
        ("'customers', null", "a key is text of 1 to 2,000 bytes"),
        ("'customer', 1", "'customer' is no policy with on_request"),
        ("'customers', 1, repeat('x', 501)", "reason is 501 bytes long"),
    ],
)
def test_a_bad_request_is_an_error_that_names_its_cause(app, shop, call, problem):
    shop.open().policy()
    with pytest.raises(psycopg.errors.InvalidParameterValue, match=problem):
        app.value(f"select daybook.erase({call})")


@pytest.mark.parametrize(
    ("columns", "rows", "typed", "command"),
    [
        (
            "id uuid primary key",
            "('a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'), (gen_random_uuid())",
            "'A0EEBC999C0B4EF8BB6D6BB9BD380A11'",
            None,
        ),
        ("id citext primary key", "('Ada@x.example'), ('bo@x.example')", "'ADA@X.example'", "Ada@x.example"),
        ('id text collate "C" primary key', "('it''s \"%s\"'), ('null')", "'it''s \"%s\"'", 'it\'s "%s"'),
        ("id char(4) primary key", "('ab'), ('a')", "'ab'", "ab"),
        (
            'team int, "Name" text, primary key (team, "Name")',
            "(7, 'a,b'), (7, 'a')",
            "array['07', 'a,b']",
            '7,"a,b"',
        ),
        (
            "id int, at timestamptz, primary key (id, at)",
            "(1, '2026-01-01 00:00Z'), (1, '2026-01-02Z')",
            """'[1, "2026-01-01 02:00+02"]'""",
            "1,2026-01-01Z",
        ),
    ],
)
def test_any_key_is_read_as_its_columns_type_reads_it(app, shop, columns, rows, typed, command):
    app.sql(
        f"create extension citext; create table customers ({columns}); insert into customers values {rows}"
    )
    last = app.value("select customers::text from customers offset 1")
    shop.approved(**ALONE)
    app.sql("set timezone = 'Asia/Tokyo'; set datestyle = 'German'")
    request = app.value(f"select daybook.erase(' Customers', {typed})")
    app.sql("set timezone = 'UTC'; set datestyle = 'ISO'")
    assert (shop.run().completed, app.value("select string_agg(customers::text, '') from customers")) == (
        1,
        last,
    )
    assert shop.requests.find("customers", command or typed.strip("'")) == request


def test_a_key_is_never_cut_to_fit_its_column(app, shop):
    app.sql(
        "create domain code as varchar(3); create table customers (id code primary key); insert into customers values ('abc')"
    )
    shop.policy(**ALONE)
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="no row"):
        shop.erase("abcdef")


def test_a_request_can_be_withdrawn_during_its_grace(app, shop):
    shop.open().approved(keep="14 days")
    shop.erase(1), shop.erase(2)
    shop.backdate(13)
    run = shop.run()
    assert (run.completed, run.detail["report"]["reasons"]["within_grace"]["count"]) == (0, 2)
    assert shop.standing(1) == ("waiting", "Its grace of 14 days is not over, so it can still be withdrawn.")
    requested = app.value("select min(requested_at)::date from daybook.erasures")
    assert app.context.records.explain("customers", "1").survivors[0].goes_at.date() == requested + timedelta(
        15
    )
    assert (shop.withdraw(1), shop.withdraw(1), shop.withdraw(3)) == (True, False, False)
    shop.backdate(2)
    shop.erase(1)
    assert (shop.run().status, app.ids("customers")) == ("verified", [1, 3])


@pytest.mark.parametrize("with_objects", [False, True])
@pytest.mark.parametrize("commits", [True, False])
def test_a_withdrawal_that_is_not_committed_yet_is_waited_for(app, shop, s3, with_objects, commits):
    s3.put({f"k{n}": b"" for n in (1, 2, 3)})
    shop.open().approved(
        object={"store": "s3://uploads/", "key": "avatar"} if with_objects else None, lock_patience="60s"
    )
    shop.erase(1), shop.erase(2)
    with ThreadPoolExecutor() as pool, app.project.database.connect() as other:
        with other.transaction(force_rollback=not commits):
            assert shop.withdraw(1, other)
            running = pool.submit(shop.run)
            wait_until(lambda: running.done() or app.ids("customers") == [1, 3], "the other request")
        assert running.result().status == "verified"
    assert (app.ids("customers"), "k1" in s3.objects) == (
        [1, 3] if commits else [3],
        commits or not with_objects,
    )


def test_an_erasure_that_has_begun_cannot_be_withdrawn_and_its_receipt_counts_every_step(
    app, shop, monkeypatch
):
    monkeypatch.setattr(locking, "MOST_BELOW", 0)
    monkeypatch.setattr(locking, "MOST_BELOW_EACH", 2)
    monkeypatch.setattr(steps, "ROWS_A_STEP", 5)
    shop.open()
    app.sql("""
        alter table customers alter email set not null, drop constraint customers_pkey cascade, add unique (id);
        alter table orders add foreign key (customer_id) references customers (id)
    """)
    shop.approved(identity="email")
    shop.erase("c1@shop.example")
    take = steps.Steps._step
    monkeypatch.setattr(steps.Steps, "_step", lambda self: (take(self), app.stop.set())[0])
    shop.fails("stopped")
    assert (len(app.ids("orders")), shop.withdraw("c1@shop.example")) == (5, False)
    with pytest.raises(Refused, match="its erasure has begun"):
        shop.requests.withdraw(1, "support")
    monkeypatch.setattr(steps.Steps, "_step", take)
    app.stop.clear()
    assert shop.run().status == "verified"
    assert sorted(each.deleted for each in shop.receipt("c1@shop.example").tables) == [1, 1, 2, 6]


def test_a_hold_wins_and_the_request_stays_open_and_says_so(app, shop):
    shop.open().approved()
    app.sql(
        "create table disputes (id int primary key, customer_id bigint references customers); insert into disputes values (77, 3)"
    )
    shop.erase(1), shop.erase(2), shop.erase(3)
    app.hold(1, "customers")
    app.hold(3, "customers", table="orders")
    shop.backdate(24)
    assert (shop.run().status, app.ids("customers"), shop.alerts()) == ("verified", [1, 2, 3], [])
    assert [shop.standing(key)[0] for key in (1, 2, 3)] == ["blocked"] * 3
    assert "It is under a legal hold (hold 1, case 7)." in shop.standing(1)[1]
    assert (
        "Row 3 of public.orders would go or change with it, and is under a legal hold" in shop.standing(2)[1]
    )
    assert "Row 77 of public.disputes still refers to it" in shop.standing(3)[1]
    shop.backdate(1)
    assert (shop.alerts(), app.context.alerts()[0].count) == (["overdue_erasure"], 3)
    for hold in (1, 2):
        app.context.records.release("customers", "counsel", hold_id=hold)
    app.sql("delete from disputes")
    assert (shop.run().status, app.ids("customers"), shop.alerts()) == ("verified", [], [])


@pytest.mark.parametrize("grace", [None, "1 day"])
def test_a_flood_meets_the_surge_brake_and_can_be_withdrawn(app, shop, grace):
    shop.open(400).approved(keep=grace)
    app.sql("select daybook.erase('customers', id) from customers where id <= 150")
    shop.backdate(2 if grace else 0)
    run = shop.fails("would delete 150 records, and at most 100")
    assert (len(app.ids("customers")), shop.standing(1)[0]) == (400, "blocked")
    assert "surge brake" in shop.standing(1)[1]
    app.sql("select daybook.withdraw_erasure('customers', id) from customers where id between 121 and 150")
    run = shop.fails("would delete 120")
    app.context.retention.release_brake("customers", run.id, "approver")
    assert (shop.run().status, len(app.ids("customers"))) == ("verified", 280)


def test_a_request_whose_row_has_gone_never_takes_the_next_row_with_its_key(app, shop):
    app.sql("create table customers (name text primary key); insert into customers values ('ada')")
    shop.approved(keep="14 days", **ALONE)
    shop.erase("ada")
    app.sql("update customers set name = 'ada2'")
    assert "has another key: 1" in shop.run().detail["report"]["warnings"][-1]
    assert (shop.standing("ada")[0], shop.alerts()) == ("not_found", ["erasure_not_found"])
    with pytest.raises(Refused, match="no receipt, since it is not found"):
        shop.receipt("ada")
    app.sql("insert into customers values ('ada')")
    shop.backdate(15)
    assert shop.run().completed == 0
    app.context.retention.acknowledge("customers", "support")
    assert shop.alerts() == []


@pytest.mark.parametrize("column", ['"createdAt" timestamp(3)', "date_joined timestamptz"])
def test_a_key_that_passes_to_a_newer_row_between_two_runs_is_not_erased(app, shop, column):
    app.sql(f"create table customers (name text primary key, {column} default clock_timestamp())")
    app.sql("insert into customers values ('ada', '2020-01-01'), ('bo', '2020-01-01'), ('cy', '2020-01-01')")
    shop.approved(**ALONE)
    first = [shop.erase(name) for name in ("ada", "bo", "cy")]
    app.sql("delete from customers where name < 'c'; insert into customers values ('ada'), ('bo')")
    assert (shop.erase("bo") in first, shop.erase("cy")) == (False, first[2])
    assert "Its row has gone" in shop.standing("ada")[1]
    assert (shop.run().completed, app.value("select array_agg(name) from customers")) == (2, ["ada"])
    assert (shop.standing("ada")[0], app.value("select count(born) from daybook.erasures")) == (
        "not_found",
        0,
    )


def test_a_subject_that_goes_with_another_raises_no_alarm(app, shop):
    app.sql(
        "create table customers (id int primary key, parent int references customers); insert into customers values (1, null), (2, 1)"
    )
    shop.approved(keep="14 days", delete_with="customers", cascade=None)
    shop.erase(1)
    shop.backdate(15)
    shop.erase(2)
    assert (shop.run().status, app.ids("customers"), shop.alerts()) == ("verified", [], [])
    assert "taken it with another subject" in shop.standing(2)[1]


@pytest.mark.parametrize(
    ("migration", "table", "goes"),
    [
        ("alter table customers alter id type bigint", "customers", True),
        ("alter table customers rename to clients", "clients", True),
        (
            "alter table customers rename id to legacy_id; alter table customers drop constraint customers_pkey, add id int; update customers set id = 3 - legacy_id; alter table customers add primary key (id)",
            "customers",
            False,
        ),
        ("alter table customers alter id type uuid using gen_random_uuid()", "customers", False),
        (
            "create table accounts (id int primary key); insert into accounts values (1), (2)",
            "accounts",
            False,
        ),
        (
            "drop table customers; create table customers (id int primary key); insert into customers values (1), (2)",
            "customers",
            False,
        ),
    ],
)
def test_after_a_migration_a_request_takes_only_the_row_that_it_was_made_for(
    app, shop, migration, table, goes
):
    app.sql("create table customers (id int primary key); insert into customers values (1), (2)")
    shop.approved(**ALONE)
    request = shop.erase(1)
    app.sql(migration)
    shop.approved(table=table, **ALONE)
    assert (shop.run().status, len(app.ids(table))) == ("verified", 1 if goes else 2)
    if not goes:
        assert "may mean another row now" in shop.requests.get(request).why
        assert shop.erase(app.ids(table)[0]) != request
        assert shop.run().completed == 1


def test_requests_for_other_keys_do_not_conflict_at_serializable(app, shop):
    shop.open(4).policy()
    with app.project.database.connect() as first, app.project.database.connect() as second:
        for each in (first, second):
            each.execute("begin isolation level serializable")
        for key, each in enumerate((first, second, first, second), start=1):
            shop.erase(key, each)
        first.execute("commit"), second.execute("commit")
    assert len(shop.requests.newest_first()) == 4


def test_a_value_that_can_pass_to_another_row_is_refused_where_there_is_a_primary_key(app, shop):
    shop.open()
    app.sql("alter table customers alter email set not null")
    shop.policy(identity="email")
    assert "by its primary key (id)" in app.context.apply()[0].error


def test_requests_whose_policy_was_renamed_alert_at_once(app, shop):
    shop.open().approved()
    request = shop.erase(1)
    app.policies.clear()
    app.policy("clients", table="customers", age=None, keep=None, on_request=True)
    app.context.apply()
    assert shop.alerts() == ["overdue_erasure"]
    assert "has left daybook.yaml" in shop.requests.get(request).why
    shop.requests.withdraw(request, "support")
    assert shop.alerts() == []


def test_a_key_that_may_name_several_rows_is_refused(app, shop):
    shop.open().policy(identity="avatar")
    assert "must name exactly one row" in app.context.apply()[0].error


@pytest.mark.parametrize("extra", [{"age": "at"}, {"keep_last": {"count": 1}}, {"keep": {"sql": "days"}}])
def test_on_request_is_the_only_selection(extra):
    with pytest.raises(ValueError, match="on_request"):
        Rule(table="customers", on_request=True, **extra)


def test_plan_reads_the_rule_where_there_is_no_ledger_yet(app, shop):
    shop.open().policy()
    app.sql("drop schema daybook cascade")
    (planned,) = app.context.plan().policies
    assert (planned.error, planned.report["reasons"]["eligible"]["count"]) == (None, 0)


def test_the_commands(app, shop):
    shop.open().approved()
    command = app.project.run
    assert (
        "waiting. The next run erases it."
        in command("retention", "erase", "customers", 1, "--reason", "Ticket 9").stdout
    )
    shop.erase(2)
    assert "tester withdrew it" in command("retention", "withdraw", "customers", 2).stdout
    assert "no row with this key" in command("retention", "erase", "customers", 9, expect=2).stderr
    shop.run()
    assert [each["progress"] for each in app.project.json("retention", "erasures", "--all")] == [
        "withdrawn",
        "erased",
    ]
    command("retention", "receipt", "customers", 1, "--output", "receipt.json")
    written = json.loads((app.project.folder / "receipt.json").read_text())
    assert (written["requested_by"], written["reason"], len(written["tables"])) == ("tester", "Ticket 9", 4)
    assert "  public.order_lines: rows deleted: 6\n" in shop.receipt(1).text


def test_asking_again_for_a_tombstone_does_not_hide_the_first_receipt(app, shop):
    comments = {"table": "comments", "join": "comments.target_id = customers.id"}
    shop.open().approved(tombstone={"email": None}, delete_with=[comments], cascade=None)
    first, other = shop.erase(1), shop.erase(2)
    shop.run()
    assert shop.erase(1) != first
    receipt = app.project.json("retention", "receipt", "customers", 1, "--request", first)
    assert [each["table"] for each in receipt["tables"]] == ["public.customers", "public.comments"]
    with pytest.raises(Refused, match="was not for"):
        shop.requests.find("customers", "1", other)


def test_a_row_that_row_security_hides_is_not_called_missing(app, shop):
    shop.open().approved()
    request, role = shop.erase(1), f"daybook_{uuid.uuid4().hex}"
    app.sql(f"""
        create role {role}; grant pg_read_all_data, pg_write_all_data to {role};
        grant execute on all functions in schema daybook to {role};
        alter table customers enable row level security; set role {role}
    """)
    with pytest.raises(Refused, match="or row-level security hides it"):
        erasures.request(app.conn, "customers", "2", None, "support")
    assert (
        "row-level security may hide" in standings(app.conn, [erasures.get(app.conn, request)])[request].why
    )
    app.sql("reset role")


def test_a_key_that_is_not_unicode_is_refused_so_that_it_stops_no_run(server, project):
    with psycopg.connect(server.dsn(), autocommit=True) as conn:
        conn.execute("create database erasing_in_ascii template template0 encoding 'SQL_ASCII' locale 'C'")
    project.database = Database(server.dsn("erasing_in_ascii"))
    with project.database.connect() as conn:
        conn.execute(
            r"create table customers (id text primary key); insert into customers values (E'caf\xe9')"
        )
        project.configure(
            "retention: {timezone: UTC, policies: {c: {table: customers, on_request: true}}}"
        ).apply()
        with pytest.raises(psycopg.errors.InvalidParameterValue, match="key is not UTF-8 text"):
            conn.execute("select daybook.erase('c', id) from customers")
    server.drop_database("erasing_in_ascii")


def test_a_receipt_that_no_run_would_write_alerts(app, shop):
    shop.open().approved()
    request = shop.erase(1)
    shop.run(steps=["report", "delete"])
    app.policies.clear()
    app.policy("clients", table="customers", age=None, keep=None, on_request=True)
    app.context.apply()
    assert shop.alerts() == ["overdue_erasure"]
    shop.policy()
    shop.run()
    assert shop.requests.get(request).request.receipt
    assert "overdue_erasure" not in shop.alerts()
