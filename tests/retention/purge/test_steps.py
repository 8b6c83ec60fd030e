"""A record with too much below it for one transaction."""

import os

import pytest

from daybook.retention.purge import locking, steps
from sandbox.process import wait_until

TABLES = ("items", "parts", "notes", "links")


@pytest.fixture
def family(app, monkeypatch, tmp_path):
    """Item 2 has 300 parts, the first of which has 400 notes, and 200 links. A transaction takes about 50."""
    monkeypatch.setattr(locking, "MOST_BELOW", 50)
    monkeypatch.setattr(steps, "ARCHIVED_ROWS_A_STEP", 50)
    app.items(old=3, young=1)
    app.sql("""
        create table parts (id int primary key, item bigint references items);
        create table notes (id int primary key, part int references parts on delete cascade, item bigint);
        create table links (id int primary key, item bigint references items on delete set null);
        create index on parts (item); create index on notes (part); create index on links (item);
        insert into parts select n, case when n > 300 then n - 300 else 2 end from generate_series(1, 304) n;
        insert into notes select n, greatest(1, n - 400) from generate_series(1, 704) n;
        insert into links select n, 2 from generate_series(1, 200) n
    """)
    app.approved(delete_with="parts", cascade="all", tenant="key", archive={"store": f"file://{tmp_path}"})


def contents(app):
    return [app.ids(table) for table in TABLES]


@pytest.fixture
def after_steps(monkeypatch):
    """Calls something once, when this many steps have committed."""

    def arrange(count, action):
        step, taken = steps.Steps._step, []

        def counted(self):
            taken.append(result := step(self))
            if len(taken) == count:
                action()
            return result

        monkeypatch.setattr(steps.Steps, "_step", counted)

    return arrange


def test_it_goes_in_bounded_steps_and_comes_back_whole(app, family):
    before = contents(app)
    run = app.run()
    assert (run.status, run.completed, app.claimed()) == ("verified", 3, [])
    assert contents(app)[:3] == [[4], [304], [704]]
    assert app.value("select count(item) from links") == 0
    assert app.value("select max(records) from daybook.evidence") <= 50
    assert app.value("select sum(records) from daybook.evidence") == 3 + 303 + 703
    gone = app.explain(7, table="notes").deletions[0]
    assert (gone.with_record, gone.tenant) == ("2", "k2")
    for _ in range(2):
        app.context.records.restore("items", "me", run.id)
        assert contents(app) == before


def test_the_next_run_carries_on_and_one_restore_brings_back_both_halves(app, family, after_steps):
    before = contents(app)
    after_steps(12, app.stop.set)
    app.fails("stop")
    assert (app.claimed(), 2 in app.ids(), len(app.ids("notes")) < 400) == (["2"], True, True)
    assert "rows of its cascade have gone before it" in app.explain(2).summary
    app.stop.clear()
    run = app.run(day=app.value("select date '2026-08-13'"))
    assert (run.status, app.ids(), app.claimed()) == ("verified", [4], [])
    app.context.records.restore("items", "me", key="2")
    assert app.ids("parts") == [*before[1][:300], 302, 304]
    assert len(app.ids("notes")) == 702


def test_a_hold_that_comes_between_steps_says_what_is_lost(app, family, after_steps):
    placed = []
    after_steps(3, lambda: placed.append((app.hold(2), contents(app)[1:3])))
    app.fails("2: the row stays, but [0-9]+ rows of its cascade were already taken")
    hold, then = placed[0]
    assert "came too late" in hold.summary
    assert (app.ids(), app.claimed()) == ([2, 4], [])
    assert set(then[1]) - set(app.ids("notes")) <= {701, 703}
    assert "lost_object" in [alert.code for alert in app.context.retention.alerts()]
    app.context.records.restore("items", "me", key="2")
    assert len(app.ids("notes")) == 702


def test_an_update_that_comes_between_steps_wins_and_is_named(app, family, after_steps):
    after_steps(3, lambda: app.sql("update items set created_at = now() where id = 2"))
    app.fails("2: the row stays, but")
    assert (app.ids(), len(app.ids("parts")) > 200) == ([2, 4], True)


def test_no_step_is_taken_while_anything_below_is_held(app, family):
    app.hold(650, table="notes")
    assert app.run().status == "verified"
    assert (app.ids(), len(app.ids("notes")), app.value("select count(item) from links")) == (
        [2, 4],
        702,
        200,
    )


def test_a_record_that_only_takes_too_long_goes_in_steps_too(app):
    app.items(old=1)
    app.sql("""
        create table parts (id int primary key, item bigint references items on delete cascade);
        create index on parts (item);
        insert into parts select n, 1 from generate_series(1, 150) n;
        create function slow() returns trigger language plpgsql as 'begin perform pg_sleep(0.004); return old; end';
        create trigger slow before delete on parts for each row execute function slow()
    """)
    assert app.enforce(cascade="parts", statement_timeout="500 ms").status == "verified"
    assert app.ids("parts") == []


@pytest.mark.timeout(1800)
def test_kill_9_between_and_inside_steps(app):
    """DAYBOOK_DRILL=full has half a million children."""
    children = 500_000 if os.environ.get("DAYBOOK_DRILL") == "full" else 120_000
    app.items(old=1, young=1)
    app.sql(f"""
        create table parts (id int primary key, item bigint);
        insert into parts select n, 1 + (n > {children})::int from generate_series(1, {children + 1}) n;
        create index on parts (item);
        alter table parts add foreign key (item) references items
    """)
    app.approved(delete_with="parts")
    accounted_for = "select (select count(*) from parts) + (select sum(records) from daybook.evidence)"
    for _ in range(2):
        taken, worker = (
            app.value("select count(*) from daybook.evidence"),
            app.project.start("retention", "run", "--day", "2026-08-12"),
        )
        wait_until(lambda: app.value("select count(*) from daybook.evidence") > taken, "a step")  # noqa: B023
        worker.kill()
        worker.communicate()
        assert (app.ids(), app.value(accounted_for)) == ([1, 2], children + 1)
    assert app.run().status == "verified"
    assert (app.ids("parts"), app.claimed()) == ([children + 1], [])
    assert app.recorded("cascaded") == list(range(1, children + 1))
