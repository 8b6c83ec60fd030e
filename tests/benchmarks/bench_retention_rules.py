"""Rules beyond one age and one period, each beside batched SQL that does the same."""

from itertools import batched

from daybook.ledger.database import scalar
from tests.benchmarks.bench_retention import CUTOFF, RUN, copies, logs, theirs
from tests.benchmarks.harness import Figure, growth, speedup, timed

BY_AGE = "age: created_at, keep: 30 days"
PERIOD = "(select days * interval '1 day' from users where users.id = user_id)"
NOTES = """
    create table notes as select id * 3 + n as id, id as log_id from logs, generate_series(0, 2) n;
    alter table notes add primary key (id);
    create index on notes (log_id);
"""
KEY = "alter table notes add foreign key (log_id) references logs;"
USERS = "create table users as select n as id, 10 + n % 40 as days from generate_series(0, 4999) n; alter table users add primary key (id)"


def enforced(site, rule):
    site.configure(f"retention: {{timezone: UTC, policies: {{logs: {{table: logs, {rule}}}}}}}")
    site.daybook(*RUN)
    site.daybook("retention", "approve", "logs")
    usage = site.daybook(*RUN)
    assert "verified" in usage.output, usage.output
    return usage


def compare(bench, work, setup, rule, peer_name, peer, goal=1.5):
    """Both must leave the same rows."""
    left = "select concat(count(*), '/', sum(id)) from logs"
    with copies(bench, setup) as copy:
        with copy() as (site, conn):
            usage, ours_left = enforced(site, rule), scalar(conn, left)

        def checked(conn):
            peer(conn)
            lefts.append(scalar(conn, left))

        lefts = []
        seconds = theirs(copy, checked) - theirs(copy, lambda conn: scalar(conn, left))
        assert lefts == [ours_left]
    return speedup(work, usage.seconds, peer_name, seconds, goal)


def children_first(conn):
    batch = f"select array(select id from logs where created_at < {CUTOFF} order by created_at limit 1000)"
    while ids := scalar(conn, batch):
        with conn.transaction():
            conn.execute("delete from notes where log_id = any(%s)", [ids])
            conn.execute("delete from logs where id = any(%s)", [ids])


def by_key_ranges(statement, column="id", width=10_000):
    def peer(conn):
        for low in range(0, scalar(conn, f"select max({column}) + 1 from logs"), width):
            conn.execute(statement.format(among=f"{column} >= {low} and {column} < {low + width}"))

    return peer


def bench_children(bench):
    count = bench.size(400_000)
    for name, key, child in (
        ("a foreign key", KEY, "notes"),
        ("a `join`", "", "{table: notes, join: notes.log_id = logs.id}"),
    ):
        work = f"{count // 2:,} old rows, each with three children by {name}"
        rule = f"{BY_AGE}, delete_with: [{child}]"
        yield compare(
            bench,
            work,
            logs(count, then=NOTES + key),
            rule,
            "children first, 1,000 at a time",
            children_first,
            goal=2,
        )

    children = bench.size(500_000)
    family = f"""
        create table notes as select n as id, 1::bigint as log_id from generate_series(1, {children}) n;
        alter table notes add primary key (id); create index on notes (log_id); {KEY}
    """
    work, rule = f"One row with {children:,} children", f"{BY_AGE}, delete_with: notes"
    yield compare(bench, work, logs(2, then=family), rule, "one transaction", children_first)


def bench_selections(bench):
    count = bench.size(1_000_000)
    own = f"delete from logs where {{among}} and created_at < timestamptz '2026-08-12Z' - {PERIOD}"
    yield compare(
        bench,
        f"{count:,} rows, each of 5,000 tenants with its own period",
        logs(count, then=USERS),
        f'age: created_at, tenant: user_id, keep: {{sql: "{PERIOD}", at_least: 3 days}}',
        "by ranges of the key",
        by_key_ranges(own),
    )
    most = max(1, count // 10_000)
    ranked = f"""
        delete from logs where id in (select id from (
            select id, row_number() over (partition by user_id order by created_at desc, id desc) from logs where {{among}}
        ) ranked where row_number > {most})
    """
    for name, index in (("an index on the parent", "create index on logs (user_id)"), ("no such index", "")):
        yield compare(
            bench,
            f"{count:,} rows, keeping each parent's last {most}, {name}",
            logs(count, then=index),
            f"age: created_at, keep_last: {{count: {most}, per: user_id}}",
            "a ranking of 100 parents at a time",
            by_key_ranges(ranked, "user_id", 100),
        )
    yield compare(
        bench,
        f"{count // 2:,} old rows, no primary key",
        logs(count, then="alter table logs drop constraint logs_pkey"),
        f"{BY_AGE}, identity: [user_id, path]",
        "`LIMIT 1000` loop",
        keyless_loop,
    )


def bench_last_rows_ten_times(bench):
    usages = []
    for count in (most := bench.size(2_000_000), most // 10):
        with (
            copies(bench, logs(count).replace("n % 5000", f"n % {count // 20}")) as copy,
            copy() as (site, _),
        ):
            usages.append(enforced(site, "age: created_at, keep_last: {count: 10, per: user_id}"))
    yield growth(f"{most:,} rows, keeping the last 10 of each parent's 20, no index", *usages)


def keyless_loop(conn):
    batch = f"select ctid from logs where created_at < {CUTOFF} order by created_at limit 1000"
    while conn.execute(f"delete from logs where ctid = any(array({batch}))").rowcount:
        pass


def bench_deletion_events(bench):
    count = bench.size(200_000)

    def publishing(conn):
        conn.execute("create table outbox (id bigserial primary key, payload jsonb)")
        batch = f"select id from logs where created_at < {CUTOFF} order by created_at limit 1000"
        while conn.execute(f"""
            with gone as (delete from logs where id in ({batch}) returning id)
            insert into outbox (payload) select jsonb_build_object('key', id) from gone
        """).rowcount:
            pass

    rule = f"{BY_AGE}, publish: {{topic: logs, type: log.deleted}}"
    work = f"{count // 2:,} old rows, each published"
    yield compare(bench, work, logs(count), rule, "the loop, with a bare outbox", publishing)


def bench_erasures(bench):
    requests = bench.size(1000)
    setup = logs(
        bench.size(1_000_000),
        then=f"{USERS}; create index on logs (user_id); alter table logs add foreign key (user_id) references users",
    )
    asked = f"from users where id % 5 = 0 order by id limit {requests}"

    def peer(conn):
        for ids in batched(scalar(conn, f"select array(select id {asked})"), 100, strict=False):
            with conn.transaction():
                conn.execute("delete from logs where user_id = any(%s)", [list(ids)])
                conn.execute("delete from users where id = any(%s)", [list(ids)])

    with copies(bench, setup) as copy:
        with copy() as (site, conn):
            site.configure(
                "retention: {timezone: UTC, policies: {users: {table: users, on_request: true, delete_with: logs}}}"
            )
            site.daybook("apply")
            ids = scalar(conn, f"select array(select id {asked})")
            asking = timed(
                lambda: [conn.execute("select daybook.erase('users', %s)", [each]) for each in ids]
            )
            site.daybook("retention", "run")
            site.daybook("retention", "approve", "users")
            usage = site.daybook("retention", "run")
            assert scalar(conn, "select count(receipt) from daybook.erasures") == requests, usage.output
            rows = scalar(conn, "select sum(records) from daybook.evidence")
        seconds = theirs(copy, peer)
    yield speedup(
        f"{requests:,} erasures of {rows:,} rows, with receipts",
        usage.seconds,
        "children first, 100 at a time",
        seconds,
        goal=1.5,
    )
    yield Figure("One call of `daybook.erase`", f"{asking / requests * 1000:.2f} ms")
