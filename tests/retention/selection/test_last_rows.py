"""Keeping the last rows of each parent."""

import random
import threading

import pytest

from daybook.retention.purge.parent_order import RankedPurger
from daybook.retention.purge.rows import RowPurger
from sandbox.process import wait_until

INDEXES = ["", "create index on items (parent)", "create index on items (parent, created_at)"]


@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize(("seed", "fixed"), [(0, None), (1, None), (2, 3), (3, 9)])
def test_it_keeps_what_a_plain_ranking_keeps(app, index, seed, fixed):
    rng = random.Random(seed)
    app.sql(f"""
        create table parents (id int primary key, most int);
        create table items (id int primary key, parent int, created_at timestamptz, pinned boolean); {index}
    """)
    limits = dict(enumerate([fixed] * 8 if fixed else [None, 0, -1, 1, 2, 5, 20, 50]))
    rows = [
        (n, rng.choice([None, *limits]), rng.choice([None, *range(1, 20)]), rng.random() < 0.1)
        for n in range(300)
    ]
    with app.conn.cursor() as cursor:
        cursor.executemany("insert into parents values (%s, %s)", limits.items())
        cursor.executemany("insert into items values (%s, %s, date '2026-07-01' + %s::int, %s)", rows)
    keep = rng.choice([None, "30 days"])
    going = set()
    for parent, most in limits.items():
        ranked = sorted(
            ((day, n) for n, of, day, pinned in rows if of == parent and day and not pinned), reverse=True
        )
        going |= {n for day, n in ranked[most:] if not keep or day < 12} if most and most > 0 else set()

    count = fixed or {"sql": "(select most from parents where id = parent)"}
    app.policy(keep=keep, keep_last={"count": count, "per": "parent"}, where="not pinned", batch_size=7)
    assert app.counts()["eligible"] == len(going) > 0
    assert app.enforce().status == "verified"
    assert app.recorded() == sorted(going)


@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize("count", [3, {"sql": "3"}])
def test_a_parent_that_is_spelled_in_two_ways_is_one(app, index, count):
    app.sql(f"""
        create table items (id int primary key, parent numeric, created_at timestamptz); {index};
        insert into items select n, round(7, mod(n, 2)), date '2026-01-01' + n from generate_series(1, 6) n
    """)
    app.policy(keep=None, keep_last={"count": count, "per": "parent"})
    assert app.counts()["eligible"] == 3
    assert (app.enforce().status, app.ids()) == ("verified", [4, 5, 6])


def test_without_an_age_limit_even_todays_rows_go(app):
    app.items(old=0, young=5)
    app.sql("update items set created_at = now() + id * interval '1 second'")
    app.enforce(keep=None, keep_last={"count": 2})
    assert app.ids() == [4, 5]
    assert app.explain(4).state == "among_last"


def test_the_order_may_be_another_column_and_the_parent_several(app):
    app.sql("""
        create table items (id int primary key, a text, b int, number int);
        insert into items values (1, 'x', 1, 9), (2, 'x', 1, 3), (3, 'x', 2, 1), (4, 'y', 1, 1), (5, 'y', 1, null),
                                 (6, 'y', null, 1), (7, 'y', null, 2)
    """)
    app.enforce(age=None, keep=None, keep_last={"count": 1, "per": ["a", "b"], "by": "number"})
    assert app.ids() == [1, 3, 4, 5, 6, 7]


def test_rows_that_became_the_last_after_the_report_stay(app):
    app.items(old=6)
    app.approved(keep_last={"count": 2})
    app.run(steps=["report"])
    app.sql("delete from items where id > 4")
    assert app.run(steps=["delete", "verify"]).status == "verified"
    assert app.ids() == [3, 4]


def test_verification_tells_a_row_that_was_left_from_one_that_a_writer_pushed_out(app):
    app.items(old=4)
    app.approved(keep=None, keep_last={"count": 2})
    app.run(steps=["report", "delete"])
    app.sql("insert into items values (9, '2026-08-01')")
    run = app.run(steps=["verify"])
    assert (run.status, run.detail["remaining"]) == ("verified", 1)

    app.sql("insert into items values (10, '2026-08-02')")
    later = app.value("select (pg_current_xact_id()::text::bigint + 1)::text")
    app.sql(f"update daybook.runs set status = 'running', detail['look']['xid'] = '\"{later}\"'")
    app.fails("2 eligible records are left", steps=["verify"])


@pytest.mark.parametrize(
    ("change", "left"),
    [
        ("delete from items where id > 6", [5, 6]),
        ("update items set parent = 2 where id > 6", [5, 6, 7, 8]),
        ("update items set created_at = created_at - interval '9 years' where id > 6", [5, 6]),
        ("update items set parent = parent", [7, 8]),
        (
            "delete from items where id > 6; vacuum items; insert into items values (9, 2, '2026-01-09')",
            [5, 6, 9],
        ),
    ],
)
def test_with_no_index_a_change_after_the_ranking_costs_no_parent_its_last_rows(
    app, monkeypatch, change, left
):
    app.sql("""
        create table items (id int primary key, parent int, created_at timestamptz);
        insert into items select n, 1, date '2026-01-01' + n from generate_series(1, 8) n
    """)
    app.approved(keep=None, keep_last={"count": 2, "per": "parent"})
    take = RankedPurger.take

    def changing_first(*arguments):
        monkeypatch.setattr(RankedPurger, "take", take)
        for statement in change.split(";"):
            app.sql(statement)
        take(*arguments)

    monkeypatch.setattr(RankedPurger, "take", changing_first)
    assert (app.run().status, app.ids()) == ("verified", left)


def test_with_no_index_more_batches_read_the_table_no_more_often(app):
    app.sql("""
        create table items (id int primary key, parent int, created_at timestamptz) partition by hash (id);
        create table items_0 partition of items for values with (modulus 2, remainder 0);
        create table items_1 partition of items for values with (modulus 2, remainder 1);
        insert into items select n, mod(n, 40), date '2020-01-01' + n / 40 from generate_series(1, 8000) n;
        analyze items
    """)
    app.approved(keep=None, keep_last={"count": 5, "per": "parent"}, batch_size=200)
    assert (app.run().status, app.ids()) == ("verified", list(range(7801, 8001)))
    stats = "select {} from pg_stat_user_tables where relname = 'items_0'"
    wait_until(lambda: app.value(stats.format("n_tup_del > 3000")), "the statistics")
    assert app.value("select count(*) from daybook.evidence") > 20 > app.value(stats.format("seq_scan")) / 2


@pytest.mark.parametrize("index", INDEXES[:2])
def test_beside_a_live_writer_each_parent_always_has_its_last_rows(app, index):
    app.sql(f"""
        create table items (id bigserial primary key, parent int not null, created_at timestamptz default clock_timestamp());
        {index};
        insert into items (parent) select mod(n, 20) from generate_series(1, 4000) n
    """)
    app.approved(keep=None, keep_last={"count": 10, "per": "parent"}, batch_size=100)
    done, fewest = threading.Event(), []

    def write():
        with app.project.database.connect() as conn:
            while not done.is_set():
                conn.execute("insert into items (parent) values (floor(random() * 20))")
                counts = "select min(count) from (select count(*) from items group by parent) counts"
                fewest.append(conn.execute(counts).fetchone()["min"])

    writer = threading.Thread(target=write)
    writer.start()
    try:
        run = app.run()
    finally:
        done.set()
        writer.join()
    assert (run.status, min(fewest) >= 10, run.completed >= 3800) == ("verified", True, True)
    assert not app.value("""
        select count(*) from daybook.evidence, unnest(ages) age
        where age > (select max(tenth) from (select (array_agg(created_at order by created_at desc))[10] as tenth
                                             from items group by parent) last)
    """)


def test_rows_with_no_parent_do_not_count_for_a_parent_named_null(app):
    app.sql("""
        create table items (id int primary key, created_at timestamptz, key text) partition by range (id);
        create table a partition of items for values from (1) to (4);
        create table b partition of items for values from (4) to (10);
        create table c partition of items default;
        insert into items select n, '2026-05-01'::date + n, 'null' from generate_series(1, 5) n;
        insert into items select n, '2026-05-01'::date + n, null from generate_series(11, 15) n;
    """)
    app.approved(keep_last={"count": 2, "per": "key"})
    assert app.counts()["eligible"] == 3
    assert app.run().status == "verified"
    assert app.ids() == [4, 5, 11, 12, 13, 14, 15]


def test_older_rows_go_while_the_application_updates_the_last_ones(app, monkeypatch):
    app.sql("""
        create table items (id int primary key, created_at timestamptz, parent int);
        insert into items select n, date '2026-05-01' + n, mod(n, 10) from generate_series(1, 30) n
    """)
    app.approved(keep_last={"count": 1, "per": "parent"})
    take = RowPurger.take

    def updating_first(*arguments):
        app.sql("update items set parent = parent where id > 20")
        take(*arguments)

    monkeypatch.setattr(RowPurger, "take", updating_first)
    assert (app.run().status, app.recorded()) == ("verified", list(range(1, 21)))


def test_a_where_that_the_planner_underrates_is_ranked_quickly(app):
    app.sql("""
        create table items (id int primary key, created_at timestamptz, parent int, meta jsonb);
        insert into items select n, '2026-05-01'::timestamptz + n * interval '1 second', mod(n, 12000),
            '{"state": "done", "kind": "ping"}'
        from generate_series(1, 60000) n;
        analyze items
    """)
    run = app.enforce(
        keep_last={"count": 2, "per": "parent"},
        where="meta ->> 'state' = 'done' and meta ->> 'kind' = 'ping'",
        deadline="30 seconds",
    )
    assert (run.status, len(app.ids())) == ("verified", 24_000)


@pytest.mark.parametrize(
    "rule", [{"keep": {"sql": "interval '30 days'"}}, {"keep_last": {"count": 1, "per": "key"}}]
)
def test_a_where_may_name_tableoid_without_its_table(app, rule):
    app.items(old=5, young=1)
    app.sql("""
        update items set key = 'a';
        create table vip (primary key (id)) inherits (items);
        insert into vip values (99, '2026-01-01', 'a')
    """)
    app.enforce(where="tableoid <> 'vip'::regclass", **rule)
    assert app.ids() == [6, 99]


def test_a_ranked_batch_of_a_partitioned_table_keeps_to_batch_size(app):
    app.sql(
        "create table items (id int primary key, created_at timestamptz, parent int) partition by range (id)"
    )
    for n in range(20):
        app.sql(f"create table part_{n} partition of items for values from ({n * 200}) to ({n * 200 + 200})")
    app.sql("""
        insert into items select n, '2026-05-01'::timestamptz + n * interval '1 minute', n / 200
        from generate_series(0, 3999) n
    """)
    app.enforce(keep_last={"count": 2, "per": "parent"}, batch_size=100)
    assert len(app.ids()) == 40
    assert app.value("select max(records) from daybook.evidence") <= 100


def test_a_composite_parent_may_have_a_null_field(app):
    app.sql("""
        create type pair as (a int, b int);
        create table items (id int primary key, created_at timestamptz, parent pair);
        create index on items (parent, created_at);
        insert into items select n, '2026-05-01'::date + n, row(1, null)::pair from generate_series(1, 5) n
    """)
    app.enforce(keep_last={"count": 2, "per": "parent"})
    assert app.ids() == [4, 5]
