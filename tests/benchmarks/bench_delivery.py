"""The worker: webhooks beside their peers, order, write-back, lateness, email, SQS, and ten times the size."""

import json
import smtplib
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from email.message import EmailMessage
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import batched

from psycopg.conninfo import make_conninfo

from daybook.airflow.connections import AirflowServices
from daybook.api import Daybook
from daybook.config import load_config
from daybook.ledger.database import Database, one, scalar
from daybook.ledger.runs import Origin
from sandbox import aws
from sandbox.mail import mail_sink
from sandbox.postgres import pgbouncer
from sandbox.process import LOOPBACK, wait_until
from tests.benchmarks.delivery_setup import (
    CONFIG,
    ENDPOINTS,
    PAYLOAD,
    delivered,
    nginx,
    publish,
    settle,
    shop,
    slow_https,
    subscribe_each,
)
from tests.benchmarks.harness import Figure, peak_kilobytes, speedup, timed

RATE = 200


def drain(bench, receiver, count, old_snapshot=False):
    with shop(bench, **receiver.env) as (site, conn), site.database.connect() as reader:
        subscribe_each(conn, receiver.urls)
        site.daybook("reminders", "scan")
        publish(conn, count, len(receiver.urls))
        settle(conn)
        if old_snapshot:
            reader.execute("begin isolation level repeatable read; select from daybook.deliveries")
        with receiver.expecting(count):
            usage = site.daybook("worker", "--drain")
        assert delivered(conn) == count
        return usage


def peer(bench, receiver, name, count, setting, connections=100):
    with (
        bench.site(PEER_CONNECTIONS=str(connections), **receiver.env) as site,
        site.database.connect() as conn,
    ):

        def run(step):
            arguments = [name, step, site.database.dsn, str(count), str(setting), *receiver.urls]
            command = [sys.executable, "-m", "tests.benchmarks.delivery_peers", *arguments]
            subprocess.run(command, env=site.env, check=True)

        run("fill")
        settle(conn)
        with receiver.expecting(count):
            return timed(partial(run, "send"))


def bench_webhooks(bench):
    count = bench.size(50_000)
    work = f"{count:,} signed webhooks to {ENDPOINTS} endpoints"
    with nginx() as receiver:
        ours = drain(bench, receiver, count).seconds
        yield speedup(
            work, ours, "PgQueuer, default batch of 10", peer(bench, receiver, "pgqueuer", count, 10), 2
        )
        best, size = min((peer(bench, receiver, "pgqueuer", count, size), size) for size in (200, 500, 2000))
        yield speedup(work, ours, f"PgQueuer, best batch ({size})", best, 1.5)
        tenth = peer(bench, receiver, "procrastinate", count // 10, 32)
        yield speedup(work, ours, "Procrastinate, a tenth of the jobs, times ten", tenth * 10)
        yield speedup(work, ours, "bare aiohttp, no database", peer(bench, receiver, "bare", count, 50))


def bench_https(bench):
    """The peer has a connection for each endpoint, or as many as it likes. aiohttp's default of 100 is slower."""
    count = bench.size(50_000)
    with slow_https() as receiver:
        ours = drain(bench, receiver, count)
        best, size, limit = min(
            (peer(bench, receiver, "pgqueuer", count, size, limit), size, limit or "no limit on")
            for size, limit in ((500, 0), (2000, 1000))
        )
    work = (
        f"{count:,} over HTTPS to {len(receiver.urls):,} endpoints that take 50 ms ({ours.megabytes:.0f} MB)"
    )
    yield speedup(work, ours.seconds, f"PgQueuer, best batch ({size}), {limit} connections", best, 2)


def bench_slow_endpoints(bench):
    """More endpoints than a worker serves at once, each with more deliveries than it may have in flight."""
    endpoints, seconds = bench.size(5000), bench.size(40)
    with slow_https(endpoints, seconds=10) as receiver, shop(bench, **receiver.env) as (site, conn):
        subscribe_each(conn, receiver.urls)
        publish(conn, 12 * endpoints, endpoints)
        with site.start("worker") as worker:
            time.sleep(seconds)
            megabytes = peak_kilobytes(worker.pid) / 1024
            worker.kill()
    work = f"A worker's memory, with {endpoints:,} HTTPS endpoints that take 10 s"
    yield Figure(work, f"{megabytes:.0f} MB", goal="under 300 MB", met=megabytes < 300)


def drain_versions(bench, receiver, count, versions, ordered):
    """Each subject's versions are published one after the other, so all but the first have to wait."""
    with shop(bench, CONFIG.replace("type:", f"ordered: {json.dumps(ordered)}, type:")) as (site, conn):
        subscribe_each(conn, receiver.urls)
        site.daybook("reminders", "scan")
        conn.execute(
            t"select count(daybook.publish('order:' || n / {versions}::integer, mod(n, {versions}), 'order.shipped',"
            t" {PAYLOAD}::jsonb, topic => 't' || mod(n / {versions}, {ENDPOINTS})))"
            t" from generate_series(0, {count}::integer - 1) n"
        )
        settle(conn)
        with receiver.expecting(count):
            seconds = site.daybook("worker", "--drain").seconds
        assert delivered(conn) == count
        return seconds


def bench_order(bench):
    count = bench.size(20_000)
    with nginx() as receiver:
        for versions in (1, 5):
            ordered, unordered = (
                drain_versions(bench, receiver, count, versions, each) for each in (True, False)
            )
            work = f"{count:,} webhooks in order, {count // versions:,} subjects"
            yield speedup(work, ordered, "the same, unordered", unordered, 0.5)


def drain_rows(bench, receiver, count, on_delivered):
    source = {
        "query": "select 'bill:' || id as subject, 1 as version, due_at, id as subscriber, 'webhook' as channel,"
        " url as address, note as payload from bills"
        " where not reminded and due_at >= :window_start and due_at < :window_end",
        "on_delivered": on_delivered,
    }
    with shop(bench) as (site, conn):
        conn.execute(
            "create table bills (id int primary key, due_at timestamptz, url text, note jsonb, reminded boolean);"
            "create index on bills (('bill:' || id))"
        )
        site.configure(f"{CONFIG}  sources: {json.dumps({'bills': source})}")
        site.daybook("reminders", "scan")
        conn.execute(
            t"insert into bills select n, now(), ({receiver.urls}::text[])[1 + mod(n, {ENDPOINTS})], {PAYLOAD}::jsonb,"
            t" false from generate_series(1, {count}::integer) n"
        )
        settle(conn)
        with receiver.expecting(count):
            seconds = site.daybook("worker", "--drain").seconds
        assert scalar(conn, "select count(*) from bills where reminded") == (count if on_delivered else 0)
        return seconds


def bench_write_back(bench):
    count = bench.size(20_000)
    mark = "update bills set reminded = true where id = :subscriber::integer"
    with nginx() as receiver:
        ours, plain = (drain_rows(bench, receiver, count, each) for each in (mark, None))
    yield speedup(
        f"{count:,} rows of a source, each written back", ours, "the same with no write-back", plain
    )


def bench_an_endpoint_each(bench):
    count = bench.size(10_000)
    with nginx() as receiver, shop(bench) as (site, conn):
        subscribe_each(conn, [f"{receiver.urls[0]}/{n}" for n in range(count)])
        publish(conn, count, count)
        settle(conn)
        with receiver.expecting(count):
            seconds = site.daybook("worker", "--drain").seconds
    yield Figure(
        f"{count:,} webhooks to an endpoint each", f"{seconds:.2f} s", "", f"{count / seconds:,.0f} a second"
    )


def bench_ten_times_the_webhooks(bench):
    count = bench.size(30_000)
    with nginx() as receiver:
        small, large = (drain(bench, receiver, size, old_snapshot=True) for size in (count, 10 * count))
    ratio = large.seconds / small.seconds
    yield Figure(
        f"{10 * count:,} webhooks, with an old snapshot held open",
        f"{large.seconds:.1f} s, {large.megabytes:.0f} MB",
        f"a tenth of them: {small.seconds:.1f} s, {small.megabytes:.0f} MB",
        f"{ratio:.1f} times as long",
        "about 10, under 300 MB",
        ratio < 12 and large.megabytes < 300,
    )


def lateness(conn, work, prefix, count, limit_ms, rate=RATE):
    """From the due time to the receiver's answer, by the database's clock."""
    finished = t"select count(*) from daybook.deliveries where starts_with(subject, {prefix}) and state = 'delivered'"
    wait_until(lambda: time.sleep(1) or scalar(conn, finished) == count, "the deliveries", 300)
    p50, p99 = one(
        conn,
        t"select percentile_disc('{{0.5, 0.99}}'::float8[]) within group"
        t" (order by 1000 * (date_part('epoch', started_at - due_at) + seconds)) as ms"
        t" from daybook.deliveries join daybook.delivery_attempts on delivery_id = id"
        t" where starts_with(subject, {prefix})",
    )["ms"]
    return Figure(
        f"Lateness at {rate}/s, {work}",
        f"p50 {p50:.0f} ms",
        "",
        f"p99 {p99:.0f} ms",
        f"{limit_ms:,} ms",
        p99 < limit_ms,
    )


def publish_ahead(conn, prefix, count):
    conn.execute(
        t"select count(daybook.publish({prefix}::text || n, 1, 'tick', {PAYLOAD}::jsonb,"
        t" now() + (3 + n::float8 / {RATE}) * interval '1 second', 't' || mod(n, {ENDPOINTS})))"
        t" from generate_series(1, {count}::integer) n"
    )


def publish_at_once(conn, prefix, count, rate=RATE):
    started = time.monotonic()
    for n in range(count):
        time.sleep(max(started + n / rate - time.monotonic(), 0))
        conn.execute(
            t"select daybook.publish({f'{prefix}{n}'}, 1, 'tick', {PAYLOAD}, topic => {f't{n % ENDPOINTS}'})"
        )


@contextmanager
def workers(site, conn, count=1):
    started = [site.start("worker") for _ in range(count)]
    try:
        at_work = "select count(*) from daybook.leases where name ^@ 'deliver:' and owner is not null"
        wait_until(lambda: scalar(conn, at_work) == count, "the workers", 120)
        yield
    finally:
        for worker in started:
            worker.terminate()
        for worker in started:
            worker.communicate()


@contextmanager
def behind_pgbouncer(bench, site):
    with pgbouncer(bench.server) as port:
        yield replace(site, env=site.env | {"DAYBOOK_DSN": make_conninfo(site.database.dsn, port=port)})


def bench_lateness(bench):
    count = bench.size(5 * RATE)
    with nginx() as receiver, shop(bench) as (site, conn):
        subscribe_each(conn, receiver.urls)
        with workers(site, conn):
            publish_ahead(conn, "ahead:", count)
            yield lateness(conn, "worker, known ahead", "ahead:", count, 100)
            publish_at_once(conn, "now:", count)
            yield lateness(conn, "worker, due at once", "now:", count, 50)
            publish_at_once(conn, "seldom:", bench.size(20), rate=2)
            yield lateness(conn, "worker, due at once", "seldom:", bench.size(20), 50, rate=2)
        with behind_pgbouncer(bench, site) as pooled, workers(pooled, conn):
            publish_at_once(conn, "pooled:", count)
            yield lateness(conn, "worker behind PgBouncer, due at once", "pooled:", count, 100)

        wanted = delivered(conn) + count
        context = Daybook(load_config(site.folder / "daybook.yaml"), site.database, AirflowServices())
        publish_ahead(conn, "dag:", count)
        while delivered(conn) < wanted:
            context.reminders.scan(Origin("scheduled"))
            context.reminders.deliver(threading.Event())
        yield lateness(conn, "the DAG's two tasks, known ahead", "dag:", count, 1000)


def bench_beside_a_burst(bench):
    """The burst has endpoints of its own. Events are timed from its commit until it has all been sent."""
    burst, rate, count = bench.size(200_000), 50, 0
    with nginx() as receiver, shop(bench) as (site, conn):
        subscribe_each(conn, receiver.urls)
        subscribe_each(conn, [f"{url}/bulk" for url in receiver.urls], topic="bulk")
        with workers(site, conn):
            publish(conn, burst, ENDPOINTS, topic="bulk")
            before, started = receiver.requests(), time.monotonic()
            while receiver.requests() < before + burst + count:
                publish_at_once(conn, f"now:{count}:", rate, rate)
                count += rate
            work = f"worker, due at once, beside a burst of {burst:,} that takes {time.monotonic() - started:.0f} s"
            yield lateness(conn, work, "now:", count, 50, rate)


def bench_idle(bench):
    """A whole minute holds one scan. All three sites idle side by side, and PostgreSQL counts for each.

    The sandbox's PgBouncer resets the session after each transaction, which doubles that count.
    """
    seconds = bench.size(60)
    counted = "select xact_commit + xact_rollback as transactions, sessions from pg_stat_database where datname = %s"
    cases = [
        ("An idle worker", 1, False),
        ("Each of 16 idle workers", 16, False),
        ("An idle worker behind PgBouncer, with a reset after each transaction", 1, True),
    ]
    with ExitStack() as stack:
        observer, names = stack.enter_context(Database(bench.server.dsn()).connect()), []
        for _, count, pooled in cases:
            site, conn = stack.enter_context(shop(bench))
            site = stack.enter_context(behind_pgbouncer(bench, site)) if pooled else site
            stack.enter_context(workers(site, conn, count))
            names.append(conn.info.dbname)
            conn.close()
        time.sleep(12)  # a session reports its counts up to ten seconds late
        before = [one(observer, counted, [name]) for name in names]
        time.sleep(seconds)
        after = [one(observer, counted, [name]) for name in names]
    for (work, count, pooled), first, last in zip(cases, before, after, strict=True):
        rate = (last["transactions"] - first["transactions"]) / seconds / count
        opened = (last["sessions"] - first["sessions"]) * 60 / seconds / count
        figure = Figure(
            work, f"{rate:.1f} transactions a second", "", f"{opened:.1f} new connections a minute"
        )
        yield figure if pooled else replace(figure, goal="under 3", met=rate < 3)


def through_channel(bench, channel, count, address, **env):
    with shop(bench, f"reminders:\n  channels:\n    out: {json.dumps(channel)}", **env) as (site, conn):
        subscribe_each(conn, [address] * ENDPOINTS, "out")
        publish(conn, count, ENDPOINTS)
        settle(conn)
        seconds = site.daybook("worker", "--drain").seconds
        assert delivered(conn) == count
        return seconds


def bench_email(bench):
    count = bench.size(5_000)
    with mail_sink() as sink:

        def plain_loop():
            with smtplib.SMTP(sink.host, sink.port, "bench") as server:
                for n in range(count):
                    message = EmailMessage()
                    message["From"], message["To"], message["Subject"] = (
                        "a@example.com",
                        "b@example.com",
                        f"order:{n}",
                    )
                    message.set_content(PAYLOAD)
                    server.send_message(message)

        channel = {"type": "smtp", "from": "a@example.com", "host": sink.host, "port": sink.port}
        ours = through_channel(bench, channel, count, "b@example.com")
        assert len(sink.mails) == count
        yield speedup(f"{count:,} emails", ours, "an smtplib loop, no database", timed(plain_loop))


class SlowSqs(BaseHTTPRequestHandler):
    """Accepts every batch after 10 ms. moto slows down as its queue grows."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        entries = json.loads(self.rfile.read(int(self.headers["content-length"])))["Entries"]
        reply = json.dumps({"Successful": [{"Id": entry["Id"]} for entry in entries]}).encode()
        time.sleep(0.01)
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(reply), reply))


@contextmanager
def slow_sqs():
    with ThreadingHTTPServer((LOOPBACK, 0), SlowSqs) as server, ThreadPoolExecutor(1) as thread:
        thread.submit(server.serve_forever)
        try:
            yield f"http://{LOOPBACK}:{server.server_port}"
        finally:
            server.shutdown()


def bench_sqs(bench):
    count = bench.size(10_000)
    with slow_sqs() as endpoint:
        url, client = f"{endpoint}/123456789012/updates", aws.client("sqs", endpoint)

        def plain_loop():
            for batch in batched(range(count), 10, strict=False):
                client.send_message_batch(
                    QueueUrl=url, Entries=[{"Id": str(n), "MessageBody": PAYLOAD} for n in batch]
                )

        ours = through_channel(bench, {"type": "sqs", "queue_url": url}, count, "", AWS_ENDPOINT_URL=endpoint)
        yield speedup(
            f"{count:,} SQS messages, 10 ms a request",
            ours,
            "boto3 batches in sequence, no database",
            timed(plain_loop),
        )
        client.close()
