"""Deleting uploads. DAYBOOK_TEST_S3_ENDPOINT adds a real S3 server."""

import os
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import batched

from sandbox import aws
from sandbox.s3_stub import s3_stub
from tests.benchmarks.bench_retention import CUTOFF, RUN, approved, bare_delete, copies, logs, ours
from tests.benchmarks.harness import Figure, growth, speedup, timed

# Timed from after Airflow's import, in a process of its own as Daybook is.
WITH_THE_HOOK = f"""
import sys, time, psycopg
from airflow.providers.amazon.aws.hooks.s3 import S3Hook
started = time.perf_counter()
with psycopg.connect(sys.argv[1]) as conn:
    keys = [key for key, in conn.execute("select path from logs where created_at < {CUTOFF}")]
    S3Hook(aws_conn_id=None).delete_objects(sys.argv[2], keys)
    conn.execute("delete from logs where created_at < {CUTOFF}")
print(time.perf_counter() - started)
"""


# S3 takes this many deletes a second for each prefix.
DELETES_A_SECOND = 3500
PREFIXES = {"one prefix": "md5(id::text)", "16 prefixes": "overlay(md5(id::text) placing '/' from 2 for 0)"}


def uploads(count, among=None, prefixes="one prefix"):
    """`count` are old. Keys are random, so a batch's objects lie all over the bucket."""
    return logs(
        among or count * 2,
        then=f"update logs set path = {PREFIXES[prefixes]},"
        f" created_at = case when id <= {count} then created_at else greatest(created_at, {CUTOFF}) end;"
        "create index on logs (path); cluster logs using logs_pkey",
    )


def keys(conn):
    return [row["path"] for row in conn.execute("select path from logs")]


def with_the_hook(copy, fill, bucket, endpoint):
    with copy(AWS_ENDPOINT_URL=endpoint) as (site, conn):
        fill(site, conn)
        env = site.env | {"AIRFLOW_HOME": str(site.folder), "AIRFLOW__LOGGING__LOGGING_LEVEL": "ERROR"}
        done = subprocess.run(
            [sys.executable, "-c", WITH_THE_HOOK, site.database.dsn, bucket],
            env=env,
            capture_output=True,
            check=True,
        )
        return float(done.stdout.split()[-1])


def in_s3(copy, fill, bucket, endpoint):
    return ours(
        copy, f"object: {{store: 's3://{bucket}', key: path}}", before=fill, AWS_ENDPOINT_URL=endpoint
    )


@contextmanager
def like_s3(bench, count, among, prefixes, versioned=False):
    """Yields the stub, a way to copy the table, and a way to fill the stub."""
    with s3_stub() as stub, copies(bench, uploads(count, among, prefixes)) as copy:
        stub.seconds_a_request, stub.seconds_a_key = 0.03, 0.0003
        stub.deletes_a_second, stub.versioned = DELETES_A_SECOND, versioned
        yield stub, copy, lambda _, conn: stub.put(dict.fromkeys(keys(conn), b""))
        assert len(stub.objects) == among - count


def bench_uploads(bench):
    for prefixes, count in (("16 prefixes", bench.size(100_000)), ("one prefix", bench.size(30_000))):
        with like_s3(bench, count, 2 * count, prefixes) as (stub, copy, fill):
            seconds = in_s3(copy, fill, "uploads", stub.endpoint).seconds
            assert len(stub.objects) == count
            peer = with_the_hook(copy, fill, "uploads", stub.endpoint)
        work = f"{count:,} uploads under {prefixes}"
        yield speedup(work, seconds, "`S3Hook`", peer, 2 if prefixes == "16 prefixes" else None)
        if prefixes == "one prefix":
            yield speedup(work, seconds, "S3's limit, with no other cost", count / DELETES_A_SECOND)


def bench_versioned_uploads(bench):
    def measured(count, among, with_peer=False):
        with like_s3(bench, count, among, "16 prefixes", versioned=True) as (stub, copy, fill):
            usage, peer = in_s3(copy, fill, "uploads", stub.endpoint), None
            assert len(stub.objects) == among - count
            if with_peer:
                with copy() as (site, conn):
                    fill(site, conn)
                    peer = timed(partial(delete_listed_versions, conn, stub.endpoint))
        return f"{count:,} of {among:,} uploads under 16 prefixes, versioned", usage, peer

    peer_name, half, few = "boto3, listing the bucket's versions", bench.size(20_000), bench.size(1000)
    work, tenth, peer = measured(half, 2 * half, with_peer=True)
    yield speedup(work, tenth.seconds, peer_name, peer, 2)
    work, usage, _ = measured(10 * half, 20 * half)
    yield growth(work, usage, tenth)
    work, usage, peer = measured(few, 100 * few, with_peer=True)
    yield speedup(work, usage.seconds, peer_name, peer, 2)
    yield growth(work, usage, measured(few // 10, 10 * few)[1])


def delete_listed_versions(conn, endpoint):
    client = aws.client("s3", endpoint)
    old = {row["path"] for row in conn.execute(f"select path from logs where created_at < {CUTOFF}")}
    pages = client.get_paginator("list_object_versions").paginate(Bucket="uploads")
    versions = [
        {"Key": item["Key"], "VersionId": item["VersionId"]}
        for item in pages.search("[Versions, DeleteMarkers][]")
        if item["Key"] in old
    ]
    for batch in batched(versions, 1000, strict=False):
        client.delete_objects(Bucket="uploads", Delete={"Objects": batch})
    bare_delete(conn)


def bench_real_store(bench):
    if not (endpoint := os.environ.get("DAYBOOK_TEST_S3_ENDPOINT")):
        return
    count, client = bench.size(3000), aws.client("s3", endpoint)
    with copies(bench, uploads(count)) as copy:
        for versioned in (False, True):
            times = []
            for contender in (lambda *given: in_s3(*given).seconds, with_the_hook):
                bucket = f"bench-{uuid.uuid4().hex}"
                client.create_bucket(Bucket=bucket)
                if versioned:
                    client.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})

                def fill(_, conn, bucket=bucket):
                    with ThreadPoolExecutor(8) as pool:
                        list(
                            pool.map(
                                lambda key: client.put_object(Bucket=bucket, Key=key, Body=b"x"), keys(conn)
                            )
                        )

                times.append(contender(copy, fill, bucket, endpoint))
            peer = "`S3Hook`" + ", which only adds markers" * versioned
            yield speedup(
                f"{count:,} uploads on a real server" + ", versioned" * versioned, times[0], peer, times[1]
            )


def in_a_directory(copy, files, place=None, peer=None):
    """Each row has these files, by their paths after its key. Returns our usage, or the peer's seconds."""
    with copy() as (site, conn):
        root = site.folder / "uploads"
        root.mkdir()
        for key in (every := keys(conn)):
            if files != [""]:
                (root / key).mkdir()
            for file in files:
                os.close(os.open(f"{root}/{key}{file}", os.O_CREAT))
        os.sync()
        if place:
            approved(site, f"object: {{store: 'file://{root}', {place}}}")
        measured = site.daybook(*RUN) if place else timed(partial(peer, conn, root))
        assert len(list(root.iterdir())) == len(every) // 2
        return measured


def on_disk(bench, work, count, files, place, peer_name, peer, goal):
    with copies(bench, uploads(count)) as copy:
        seconds, usage = in_a_directory(copy, files, peer=peer), in_a_directory(copy, files, place)
    yield speedup(work, usage.seconds, peer_name, seconds, goal)
    with copies(bench, uploads(count // 10)) as copy:
        yield growth(work, usage, in_a_directory(copy, files, place))


def bench_directory(bench):
    def unlink_in_a_loop(conn, root):
        for row in conn.execute(f"select path from logs where created_at < {CUTOFF}").fetchall():
            (root / row["path"]).unlink()
        bare_delete(conn)

    count, peer_name = bench.size(100_000), "unlink each, then one `DELETE`"
    work = f"{count:,} uploads in a directory"
    yield from on_disk(bench, work, count, [""], "key: path", peer_name, unlink_in_a_loop, 0.7)


def bench_computed_keys_and_folders(bench):
    count = bench.size(20_000)
    kinds = {
        "each with a computed key": ("key: {sql: \"path || '/a'\"}", ["/a"], lambda _: ["a"]),
        "each with a folder of three files": ("folder: path", ["/a", "/b", "/c"], os.listdir),
    }
    for name, (place, files, names_in) in kinds.items():
        work, peer = f"{count:,} rows in a directory, {name}", partial(remove_in_batches, names_in)
        yield from on_disk(
            bench, work, count, files, place, "unlink and rmdir, 1,000 rows at a time", peer, 1.5
        )


def remove_in_batches(names_in, conn, root):
    batch = f"select id from logs where created_at < {CUTOFF} order by created_at limit 1000"
    while rows := conn.execute(f"delete from logs where id = any(array({batch})) returning path").fetchall():
        for row in rows:
            folder = root / row["path"]
            for name in names_in(folder):
                (folder / name).unlink()
            folder.rmdir()


def bench_rotated_logs(bench):
    def fill(folder, count, up_to):
        for number in range(100):
            (folder / str(number)).mkdir(parents=True, exist_ok=True)
        for number in range(up_to):
            os.close(os.open(file := f"{folder}/{number % 100}/app.log.{number}", os.O_CREAT))
            if number < count:
                os.utime(file, (1e9, 1e9))
        os.sync()

    def both(count):
        with bench.site() as site:
            folder = site.folder / "logs"
            fill(folder, count, 2 * count)
            find = ["find", folder, "-type", "f", "-name", "*.log.*", "-mtime", "+30", "-delete"]
            peer = timed(lambda: subprocess.run(find, check=True))
            fill(folder, count, count)
            files = f"{{store: 'file://{folder}', pattern: '**/*.log.*'}}"
            site.configure(
                f"retention: {{timezone: UTC, policies: {{logs: {{files: {files}, keep: 30 days}}}}}}"
            )
            site.daybook(*RUN)
            site.daybook("retention", "approve", "logs")
            usage = site.daybook(*RUN)
            assert sum(1 for _ in folder.glob("*/*")) == count
            return usage, peer

    count = bench.size(100_000)
    work, (usage, peer) = f"{count:,} of {2 * count:,} rotated logs", both(count)
    yield speedup(work, usage.seconds, "`find -delete`", peer, 0.35)
    yield growth(work, usage, both(count // 10)[0])


def bench_reconcile(bench):
    count = bench.size(500_000)
    with (
        s3_stub() as stub,
        copies(bench, uploads(count // 2)) as copy,
        copy(AWS_ENDPOINT_URL=stub.endpoint) as (site, conn),
    ):
        stub.put(dict.fromkeys([*keys(conn)[100:], *(f"stray{n}" for n in range(100))], b""))
        approved(site, "object: {store: 's3://uploads', key: path}")
        usage = site.daybook("retention", "reconcile", "logs")
    yield Figure(
        f"`reconcile` {count:,} objects",
        f"{usage.seconds:.1f} s, {usage.megabytes:.0f} MB",
        goal="under 300 MB",
        met=usage.megabytes < 300,
    )
