"""Deleting rows, beside the ways that people do it now. Each contender gets its own copy of the table."""

import re
import subprocess
import time
from contextlib import contextmanager

from daybook.ledger.database import scalar
from sandbox.postgres import binaries
from tests.benchmarks.harness import Figure, growth, speedup, timed

CUTOFF = "'2026-07-13 00:00Z'"
RUN = ("retention", "run", "--day", "2026-08-12")
POLICY = "retention: {timezone: UTC, policies: {logs: {table: logs, age: created_at, keep: 30 days, %s}}}"
PAYLOAD = "(n % 5000)::int as user_id, 200::smallint as status, '/api/v1/orders/' || md5(n::text) as path"


def in_order(count):
    """Half of the rows are old, over 60 days, at uneven microseconds."""
    return f"timestamptz {CUTOFF} + (n - {count // 2} - random()) * (interval '120 days' / {count})"


def logs(count, key="n::bigint", age=None, primary="id", then=""):
    return f"""
        create table logs as select {key} as id, {age or in_order(count)} as created_at, {PAYLOAD}
        from generate_series(1, {count}) n;
        alter table logs add primary key ({primary});
        create index on logs (created_at);
        {then}
    """


@contextmanager
def copies(bench, setup):
    """Yields a way to get a fresh copy of the data, vacuumed, analysed and in memory."""
    with bench.site() as original:
        with original.database.connect() as conn:
            conn.execute(setup)
            conn.execute("vacuum (freeze, analyze)")
            name = conn.info.dbname

        @contextmanager
        def copy(**env):
            with bench.site(template=name, **env) as site, site.database.connect() as conn:
                conn.execute("checkpoint")
                yield site, conn

        yield copy


def approved(site, more=""):
    site.configure(POLICY % more)
    site.daybook(*RUN)
    site.daybook("retention", "approve", "logs")


def ours(copy, more="", before=None, **env):
    with copy(**env) as (site, conn):
        approved(site, more)
        if before:
            before(site, conn)
        usage = site.daybook(*RUN)
        assert "verified" in usage.output, usage.output
        return usage


def theirs(copy, peer):
    with copy() as (_, conn):
        return timed(lambda: peer(conn))


def bare_delete(conn, condition="true"):
    conn.execute(f"delete from logs where created_at < {CUTOFF} and {condition}")


def db_clean(conn, key="id"):
    """The statements of `airflow db clean`: count, copy aside, then delete by a join."""
    conn.execute(f"select count(*) from logs where created_at < {CUTOFF}")
    conn.execute(f"create table set_aside as select * from logs where created_at < {CUTOFF}")
    conn.execute(f"delete from logs using set_aside where logs.{key} = set_aside.{key}")


def limit_loop(conn, condition="true", change="delete from logs"):
    batch = f"select id from logs where created_at < {CUTOFF} and {condition} order by created_at limit 1000"
    while conn.execute(f"{change} where id in ({batch})").rowcount:
        pass


def median_of_three(measure):
    return sorted(measure() for _ in range(3))[1]


def bench_rows(bench):
    count = bench.size(4_000_000)
    work = f"Delete {count // 2:,} of {count:,} rows"
    with copies(bench, logs(count)) as copy:
        seconds = median_of_three(lambda: ours(copy).seconds)
        clean = median_of_three(lambda: theirs(copy, db_clean))
        yield speedup(work, seconds, "`airflow db clean`", clean, 2.5)
        yield speedup(work, seconds, "`LIMIT 1000` loop", theirs(copy, limit_loop), 5)
        yield speedup(work, seconds, "one `DELETE`", median_of_three(lambda: theirs(copy, bare_delete)), 0.5)

        with copy() as (site, conn):
            approved(site)
            first_report = scalar(conn, "select phase_seconds from daybook.runs")["report"]
            usage = site.daybook(*RUN)
            size = scalar(conn, "select pg_total_relation_size('daybook.evidence')") / (count // 2)
            phases = scalar(conn, "select phase_seconds from daybook.runs")
            phases["report"] -= first_report
        yield Figure("Its evidence", f"{size:.1f} bytes a record", goal="under 16", met=size < 16)
        yield Figure(
            "Its phases", ", ".join(f"{name} {phases[name]:.2f} s" for name in ("report", "delete", "verify"))
        )
        yield Figure("Its memory", f"{usage.megabytes:.0f} MB", goal="under 300", met=usage.megabytes < 300)

        def archiving():
            with copy() as (site, _):
                return archived(site).seconds

        yield speedup("The same, with an archive", median_of_three(archiving), "`airflow db clean`", clean, 1)


def archived(site):
    (site.folder / "archive").mkdir()
    approved(site, f"archive: {{store: 'file://{site.folder}/archive'}}")
    return site.daybook(*RUN)


def bench_restore(bench):
    for count, size in ((bench.size(400_000), 40), (bench.size(100_000), 20_000)):
        wide = f"update logs set path = left(repeat(path, 500), {size})"
        with copies(bench, logs(count, then=wide)) as copy, copy() as (site, conn):
            out, back = archived(site), site.daybook("retention", "restore", "logs", "--run", 1)
            assert scalar(conn, "select count(*) from logs") == count
        yield Figure(
            f"Archive {count // 2:,} rows of {size:,} bytes, and restore them",
            f"{out.seconds:.1f} s, {out.megabytes:.0f} MB; {back.seconds:.1f} s, {back.megabytes:.0f} MB",
            goal="under 300 MB",
            met=max(out.megabytes, back.megabytes) < 300,
        )


def bench_application_meanwhile(bench):
    """pgbench reads and updates rows all over the table, at 500 transactions a second."""
    count = bench.size(4_000_000)

    def meanwhile(site, work):
        script = site.folder / "application.sql"
        script.write_text(
            f"\\set old random(1, {count})\n\\set any random(1, {count})\n"
            "select * from logs where id = :old;\nupdate logs set status = 201 where id = :any;\n"
        )
        command = [
            binaries() / "pgbench",
            "-n",
            "-c4",
            "-R500",
            "-T600",
            "-l",
            "-f",
            script,
            site.database.dsn,
        ]
        with subprocess.Popen(command, cwd=site.folder, stdout=subprocess.DEVNULL) as application:
            time.sleep(1)
            started = time.time()
            work()
            ended = time.time()
            # Its log is buffered, and those that were held up must finish.
            time.sleep(2)
            application.terminate()
        lines = [
            line.split() for line in next(site.folder.glob("pgbench_log*")).read_text().splitlines()[:-1]
        ]
        finished = [(int(line[4]) + int(line[5]) / 1e6, int(line[2]) / 1e6) for line in lines]
        waits = sorted(wait for end, wait in finished if started <= end - wait <= ended)
        return waits[int(len(waits) * 0.99)] * 1000, ended - started

    with copies(bench, logs(count)) as copy:
        peers = {}
        for name, peer in {
            "no run": lambda _: time.sleep(3),
            "`db clean`": db_clean,
            "loop": limit_loop,
            "`DELETE`": bare_delete,
        }.items():
            with copy() as (site, conn):
                peers[name] = meanwhile(site, lambda: peer(conn))  # noqa: B023
        with copy() as (site, conn):
            approved(site)
            longest = []

            def watched():
                oldest = """select extract(epoch from max(clock_timestamp() - xact_start)) from pg_stat_activity
                            where application_name = 'daybook' and pid <> pg_backend_pid()"""
                with site.start(*RUN) as process:
                    while process.poll() is None:
                        longest.append(scalar(conn, oldest) or 0)
                        time.sleep(0.02)
                assert process.returncode == 0

            p99, seconds = meanwhile(site, watched)
    others = "; ".join(f"{name}: {wait:,.0f} ms" for name, (wait, _) in peers.items())
    yield Figure("The application's p99 meanwhile", f"{p99:.0f} ms", others, goal="under 25 ms", met=p99 < 25)
    yield speedup("The run's time meanwhile", seconds, "`airflow db clean`", peers["`db clean`"][1], 1.5)
    yield Figure(
        "Our longest transaction meanwhile", f"{max(longest):.2f} s", goal="under 1 s", met=max(longest) < 1
    )


def bench_partitions(bench):
    count = bench.size(8_000_000)
    days = "".join(
        f"create table logs_{n + 6} partition of logs for values"
        f" from (timestamptz {CUTOFF} + interval '{n * 10} days') to (timestamptz {CUTOFF} + interval '{n * 10 + 10} days');"
        for n in range(-6, 7)
    )
    setup = f"""
        create table logs (id bigint, created_at timestamptz, user_id int, status smallint, path text) partition by range (created_at);
        create table logs_rest partition of logs default;
        {days}
        insert into logs select n, {in_order(count)}, {PAYLOAD} from generate_series(1, {count}) n;
        alter table logs add primary key (id, created_at);
        create index on logs (created_at)
    """
    work = f"Drop 6 partitions of {count // 2:,} rows"
    with copies(bench, setup) as copy:
        seconds = ours(copy).seconds
        yield speedup(work, seconds, "our own row deletes", ours(copy, "drop_partitions: false").seconds, 10)
        yield speedup(work, seconds, "`airflow db clean`", theirs(copy, db_clean))
        yield speedup(work, seconds, "one `DELETE`", theirs(copy, bare_delete))


def bench_shapes(bench):
    count = bench.size(1_000_000)
    shuffled = f"timestamptz {CUTOFF} + (random() - 0.5) * interval '120 days'"
    notes = """
        create table notes as select id * 3 + n as id, id as log_id, path from logs, generate_series(1, {}) n;
        alter table notes add primary key (id), add foreign key (log_id) references logs on delete {};
        create index on notes (log_id);
    """
    unreferenced = "not exists (select from notes where log_id = logs.id)"
    tombstone = {"condition": "path is not null", "change": "update logs set path = null"}
    shapes = {
        "UUID keys": (logs(count, key="gen_random_uuid()"), "", {}),
        "composite keys": (logs(count, primary="user_id, id", then="create index on logs (id)"), "", {}),
        "ages out of physical order": (logs(count, age=shuffled), "", {}),
        "one timestamp for all": (
            logs(count, age=f"timestamptz {CUTOFF} - (n % 2) * interval '1 day'"),
            "",
            {},
        ),
        "a `where` that keeps 95%": (logs(count), "where: user_id < 250", {"condition": "user_id < 250"}),
        "a cascade to three children each": (
            logs(count, then=notes.format(3, "cascade")),
            "cascade: notes",
            {},
        ),
        "1% still referenced": (
            logs(count, then=notes.format(1, "restrict") + "delete from notes where log_id % 100 > 0"),
            "",
            {"condition": unreferenced},
        ),
        "tombstones": (logs(count), "tombstone: {path: null}", tombstone),
    }
    for name, (setup, more, loop) in shapes.items():
        with copies(bench, setup) as copy:
            peer = theirs(copy, lambda conn: limit_loop(conn, **loop))  # noqa: B023
            yield speedup(
                f"{count // 2:,} old rows, {name}", ours(copy, more).seconds, "`LIMIT 1000` loop", peer, 1.5
            )

    def hold_many(site, conn):
        site.daybook("retention", "hold", "logs", 1, "--reason", "benchmark")
        conn.execute(f"""
            insert into daybook.holds (policy, table_name, table_oid, key_columns, key, reason, placed_by)
            select policy, table_name, table_oid, key_columns, n * {count // 20_000 or 1}, reason, placed_by
            from daybook.holds, generate_series(1, 9999) n
        """)

    with copies(bench, logs(count)) as copy:
        yield speedup(
            f"{count // 2:,} old rows, 10,000 holds",
            ours(copy, before=hold_many).seconds,
            "ours with none",
            ours(copy).seconds,
        )


def bench_no_index(bench):
    seconds = []
    for count in (bench.size(200_000), bench.size(2_000_000)):
        with copies(bench, logs(count, then="drop index logs_created_at_idx")) as copy:
            seconds.append(median_of_three(lambda: ours(copy).seconds))
            peer = median_of_three(lambda: theirs(copy, bare_delete))
    small, large = seconds
    yield speedup(f"{count // 2:,} of {count:,} rows, no index on the age", large, "one `DELETE`", peer, 0.4)
    times = f"{large / small:.1f} times as long"
    yield Figure(
        "The same", f"{large:.2f} s", f"a tenth: {small:.2f} s", times, "at most 10", large <= 10 * small
    )


def bench_ten_times(bench):
    usages = []
    for count in (bench.size(1_000_000), bench.size(10_000_000)):
        with copies(bench, logs(count)) as copy:

            def hold_a_snapshot(_, conn):
                conn.execute("begin isolation level repeatable read; select")

            usages.append((ours(copy), ours(copy, before=hold_a_snapshot)))
    for name, small, large in zip(("", ", an old snapshot open"), *usages, strict=True):
        yield growth(f"Delete {count // 2:,} rows{name}", large, small)


def bench_audit(bench):
    """Evidence of 100M records, made by copying a real batch with other keys."""
    batches = bench.size(5000)
    for name, key, column, copied in (
        (
            "bigint",
            "n::bigint",
            "int_keys",
            "array(select generate_series(b * 20000 + 1, b * 20000 + 20000)::bigint)",
        ),
        (
            "UUID",
            "gen_random_uuid()",
            "uuid_keys",
            "(select array_agg(gen_random_uuid()) from generate_series(1, 20000))",
        ),
    ):
        with copies(bench, logs(400_000, key=key)) as copy, copy() as (site, conn):
            wanted = scalar(conn, "select id::text from logs order by created_at limit 1")
            approved(site)
            site.daybook(*RUN)
            if name == "bigint":
                usage = site.daybook("retention", "export", "--output", site.folder / "out.csv")
                records = int(re.sub(r"\D", "", usage.output.partition(" records")[0]))
                yield Figure(
                    f"`export` of {records:,} records", f"{usage.seconds:.2f} s, {usage.megabytes:.0f} MB"
                )
            ends = "b * 20000 + 1, b * 20000 + 20000" if name == "bigint" else "null, null"
            conn.execute(f"""
                insert into daybook.evidence (run_id, approval_id, action, table_name, records, lowest_key, highest_key, {column})
                select 1, 1, 'deleted', 'public.logs', 20000, {ends}, {copied} from generate_series(100, {batches + 99}) b
            """)
            usage = site.daybook("explain", "logs", wanted)
            assert "deleted" in usage.output
            yield Figure(f"`explain` among {batches * 20_000:,} {name} keys", f"{usage.seconds:.2f} s")
            if name == "bigint":
                for command in (
                    ["--help"],
                    ["runs"],
                    ["retention", "hold", "logs", 400_000, "--reason", "r"],
                ):
                    yield Figure(
                        f"`daybook {' '.join(map(str, command[:2]))}`",
                        f"{site.daybook(*command).seconds:.2f} s",
                    )
