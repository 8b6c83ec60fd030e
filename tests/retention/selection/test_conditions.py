"""A condition that reads other rows sees what the application committed while the batch waited."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from daybook.retention.catalog.conditions import reads_only_its_row
from daybook.retention.catalog.tables import find_table
from daybook.retention.purge import gate
from daybook.retention.purge.locking import BatchLocks
from daybook.retention.transactions import reading
from sandbox.process import wait_until

DISPUTES = """
    create table disputes (item_id bigint);
    create view disputed as table disputes;
    create function is_disputed(bigint) returns boolean language sql stable
        as 'select exists (select from disputes where item_id = $1)';
    create function claims_immutable(bigint) returns boolean language plpgsql immutable parallel safe
        as 'begin return is_disputed($1); end';
    create function in_dispute(items) returns boolean language sql stable as 'select is_disputed($1.id)';
    create operator ?! (rightarg = bigint, function = is_disputed);
    create cast (bigint as boolean) with function is_disputed;
"""
DISPUTED = [
    "is_disputed(id)",
    "claims_immutable(id)",
    "items.in_dispute",
    "?! id",
    "id::boolean",
    "id in (table disputes)",
    "id = any(array(table disputed))",
    "table_to_xml('disputes', true, true, '')::text like '%>' || id || '<%'",
]


@pytest.mark.parametrize("kind", ["where", "hold"])
@pytest.mark.parametrize("disputed", DISPUTED)
def test_a_dispute_that_commits_while_the_batch_waits_keeps_its_row(app, monkeypatch, kind, disputed):
    monkeypatch.setattr(gate, "LOCK_TIMEOUT_MS", 4000)
    app.items(old=4)
    app.sql(DISPUTES)
    app.approved(lock_patience="1 min", **({"where": f"not ({disputed})"} if kind == "where" else {}))
    if kind == "hold":
        app.hold(where=disputed)
    with ThreadPoolExecutor() as pool, app.project.database.connect() as other:
        with other.transaction():
            other.execute("select from items where id = 3 for update; insert into disputes values (3)")
            running = pool.submit(app.run)
            waiting = (
                f"select count(*) from pg_locks where {other.info.backend_pid} = any(pg_blocking_pids(pid))"
            )
            wait_until(lambda: app.value(waiting) or app.ids() == [3], "the run to reach the row")
        assert running.result().status == "verified"
    assert app.ids() == [3]


def test_only_a_condition_on_the_rows_own_columns_goes_in_one_statement(app):
    app.items(columns="data jsonb, tags text[], selected boolean")
    app.sql(DISPUTES + "create extension citext; alter table items add email citext")
    plain = [
        "not selected",
        "key <> 'select {SUBLINK :funcid 1}' and id % 20 in (0, 1)",
        "data ->> 'kind' = 'a' or data['n']::int > 3 or data @> '{}' or tags[1] = any(tags)",
        "coalesce(lower(key), '') like 'a%' and key is distinct from 'b' || id",
        "case id when 1 then created_at::date < current_date else created_at < now() - interval '1 day' end",
        "email = 'a@example.com' and greatest(id, 2) between 1 and 9",
    ]
    with reading(app.conn):
        table = find_table(app.conn, "items")
        assert [each for each in plain + DISPUTED if reads_only_its_row(app.conn, table, each)] == plain


def test_a_row_that_becomes_eligible_after_the_batch_took_its_locks_is_locked_before_it_is_judged(
    app, monkeypatch
):
    monkeypatch.setattr(gate, "LOCK_TIMEOUT_MS", 30_000)
    app.items(old=4)
    app.sql(DISPUTES + "insert into disputes values (3)")
    app.approved(where="id not in (table disputes)", lock_patience="1 min")
    below = BatchLocks.below
    with ThreadPoolExecutor() as pool, app.project.database.connect() as other:

        def reopening_first(*arguments):
            monkeypatch.setattr(BatchLocks, "below", below)
            other.execute("delete from disputes")
            other.execute("begin; select from items where id = 3 for update; insert into disputes values (3)")
            return below(*arguments)

        monkeypatch.setattr(BatchLocks, "below", reopening_first)
        running = pool.submit(app.run)
        waiting = f"select count(*) from pg_locks where {other.info.backend_pid} = any(pg_blocking_pids(pid))"
        wait_until(lambda: app.value(waiting) or app.ids() == [3], "the run to reach the row")
        other.execute("commit")
        assert running.result().status == "verified"
    assert app.ids() == [3]
