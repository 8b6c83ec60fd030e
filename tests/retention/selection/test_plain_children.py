"""Children that lead nowhere go by one DELETE, which may wait for the application."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from daybook.retention.purge import gate
from sandbox.process import wait_until

PINNED = "exists (select from notes where item = items.id and pinned)"
LAST_NOTE = {"sql": "(select max(at) from notes where item = items.id)"}
ITS_BLOBS = {"table": "blobs", "join": "blobs.id in (select id from notes where item = items.id)"}


@pytest.fixture
def amid(app, monkeypatch):
    """Items 1 and 2 are old. Gives a way to run while a change to a note of item 1 commits."""
    monkeypatch.setattr(gate, "LOCK_TIMEOUT_MS", 30_000)
    app.items(old=2, young=1)
    app.sql("""
        create table notes (id int primary key, item bigint references items, at timestamptz, pinned boolean);
        create index on notes (item);
        insert into notes select id * 10, id, created_at from items;
        create table blobs as select id from notes
    """)

    def run(change):
        with ThreadPoolExecutor() as pool, app.project.database.connect() as other:
            with other.transaction():
                other.execute(f"update notes set {change} where id = 10")
                running = pool.submit(app.run)
                waiting = f"select count(*) from pg_locks where {other.info.backend_pid} = any(pg_blocking_pids(pid))"
                wait_until(lambda: app.value(waiting) or 2 not in app.ids(), "the run to reach the note")
            assert running.result().status == "verified"

    return run


@pytest.mark.parametrize(("change", "gone"), [("item = 3", [20]), ("pinned = true", [10, 20])])
@pytest.mark.parametrize("child", ["notes", {"table": "notes", "join": "item = items.id"}])
def test_the_evidence_has_what_went_once_the_wait_was_over(app, amid, change, gone, child):
    if child != "notes":
        app.sql("alter table notes drop constraint notes_item_fkey")
    app.approved(delete_with=[child], lock_patience="1 min")
    amid(change)
    assert (app.ids(), app.recorded("cascaded")) == ([3], gone)
    assert app.ids("notes") == sorted({10, 20, 30} - set(gone))


@pytest.mark.parametrize("kind", ["where", "hold", "age"])
def test_a_child_that_comes_to_protect_its_parent_wins(app, amid, kind):
    rule = {"where": {"where": f"not {PINNED}"}, "age": {"age": LAST_NOTE}}.get(kind, {})
    app.approved(delete_with="notes", lock_patience="1 min", **rule)
    if kind == "hold":
        app.hold(where=PINNED)
    amid("pinned = true, at = '2026-08-11Z'")
    assert (app.ids(), app.ids("notes")) == ([1, 3], [10, 30])


def test_a_child_that_moves_away_keeps_what_a_join_finds_through_it(app, amid):
    app.approved(delete_with=["notes", ITS_BLOBS], lock_patience="1 min")
    amid("item = 3")
    assert (app.ids(), app.ids("notes"), app.ids("blobs")) == ([3], [10, 30], [10, 30])


def test_a_foreign_key_of_a_composite_type_is_followed(app):
    app.items(old=2, young=1)
    app.sql("""
        create type pair as (a int, b int);
        alter table items add pair pair unique;
        update items set pair = (id, 1);
        create table notes (id int primary key, pair pair unique references items (pair));
        insert into notes select id * 10, pair from items
    """)
    assert app.enforce(delete_with="notes").status == "verified"
    assert (app.ids("notes"), app.recorded("cascaded")) == ([30], [10, 20])
