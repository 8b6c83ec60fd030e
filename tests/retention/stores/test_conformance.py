"""What every store must do. DAYBOOK_TEST_S3_ENDPOINT adds a real S3 server to the list."""

import errno
import io
import os
import re
import sqlite3
import threading
import uuid
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
from botocore.awsrequest import AWSResponse
from botocore.httpsession import URLLib3Session
from urllib3 import HTTPResponse

from daybook.airflow.connections import AirflowServices
from daybook.api import Origin
from daybook.common.errors import Refused
from daybook.stores import open_store, s3
from daybook.stores.interface import BadKey
from sandbox import aws
from sandbox.airflow import REPOSITORY

SERVERS = ["moto", *(["real"] if os.environ.get("DAYBOOK_TEST_S3_ENDPOINT") else [])]
ODD_KEYS = [
    "a b",
    "a%20b",
    "a+b",
    "a&<b>'\"",
    "ünï/çode",
    "tab\there",
    "cr\rhere",
    "bell\x07",
    " edge ",
]


@pytest.fixture(params=SERVERS)
def bucket(request, monkeypatch):
    """Makes a bucket, and returns a client and its name."""
    endpoint = (
        request.getfixturevalue("moto") if request.param == "moto" else os.environ["DAYBOOK_TEST_S3_ENDPOINT"]
    )
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    client = aws.client("s3", endpoint)

    def make(versioning=None, **options):
        name = f"daybook-{uuid.uuid4().hex}"
        client.create_bucket(Bucket=name, **options)
        if versioning:
            client.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": versioning})
        return client, name

    return make


def deny(monkeypatch, *operations):
    """As a token without those rights would find it."""
    send = URLLib3Session.send
    asked_by = {"GetBucketVersioning": "versioning", "ListObjectVersions": "versions"}

    def guarded(session, request):
        query = parse_qs(urlsplit(request.url).query, keep_blank_values=True)
        if any(asked_by[operation] in query for operation in operations):
            body = HTTPResponse(
                io.BytesIO(b"<Error><Code>AccessDenied</Code></Error>"), preload_content=False
            )
            return AWSResponse(request.url, 403, {}, body)
        return send(session, request)

    monkeypatch.setattr(URLLib3Session, "send", guarded)


def opened(url):
    return open_store(url, None, AirflowServices())


def remove(store, *keys):
    return store.remove(store.resolve(keys).values())


def keys(store):
    return sorted(entry.key for entry in store.entries())


class Conformance:
    def test_it_reads_back_what_it_wrote(self, store):
        store.write("deep/er/file", b"\x00\xff")
        assert store.read("deep/er/file") == b"\x00\xff"
        [entry] = store.entries()
        assert (entry.key, entry.size) == ("deep/er/file", 2)
        assert abs(entry.modified - datetime.now(UTC)) < timedelta(minutes=5)

    def test_it_removes_exactly_the_key(self, store):
        for key in ("a", "a.bak", "ab", "b/a"):
            store.write(key, b"")
        assert remove(store, "a") == {}
        assert keys(store) == ["a.bak", "ab", "b/a"]
        assert sorted(store.find(["a", "ab"])) == ["ab"]

    def test_an_absent_key_is_already_gone(self, store):
        assert remove(store, "never", "no/such/folder") == {}

    def test_a_key_is_never_a_prefix(self, store):
        store.write("folder/file", b"")
        remove(store, "folder")
        assert keys(store) == ["folder/file"]

    def test_a_folder_can_be_removed_while_it_is_listed(self, store, monkeypatch):
        monkeypatch.setattr(s3, "PAGE", 3)
        for key in ["runs/10/a", "runs/1.txt", *(f"runs/1/{n % 2} x/{n % 5}" for n in range(24))]:
            store.write(key, b"")
        for _ in range(7):
            store.write("runs/1/1 x/2", b"")
        assert [store.remove([entry]) for entry in store.under(store.folder_of("runs/1"))] == [{}] * 10
        store.remove_emptied_folders(())
        assert (keys(store), list(store.under("runs/1/"))) == (["runs/1.txt", "runs/10/a"], [])

    def test_odd_keys_are_told_apart(self, store, request):
        # moto fails to list the versions of a key with a bell in it.
        lists_bells = "moto" not in request.node.name or not isinstance(self, TestVersionedS3)
        odd = [key for key in ODD_KEYS if lists_bells or "\x07" not in key]
        for key in [*odd, "edge"]:
            store.write(key, b"")
        assert sorted(store.find(odd)) == sorted(odd)
        assert remove(store, *odd[1:]) == {}
        assert keys(store) == ["a b", "edge"]

    def test_it_finds_many_keys_among_others(self, store):
        for number in range(0, 130, 2):
            store.write(f"n{number:03}", b"")
        asked = [f"n{number:03}" for number in range(10, 120)]
        assert sorted(store.find(asked)) == asked[::2]
        assert remove(store, *asked) == {}
        assert len(keys(store)) == 10

    def test_older_is_strictly_before_and_heeds_the_match(self, store):
        for key in ("a/old", "a/other"):
            store.write(key, b"")
        modified = next(entry.modified for entry in store.entries() if entry.key == "a/old")
        for later, expected in ((0, []), (1, ["a/old"])):
            pages = store.older(modified + timedelta(microseconds=later), "a/old".__eq__, None)
            assert [entry.key for page in pages for entry in page] == expected

    def test_a_full_address_names_the_same_key(self, store):
        assert store.key_of(f"{store.url}a/b") == store.key_of("a/b") == "a/b"

    @pytest.mark.parametrize("value", ["", "..", "../x", "a/../../x", "s3://elsewhere/x", "file:///etc/x"])
    def test_a_key_never_reaches_outside(self, store, value):
        for spelling in (value, store.url + value) if "://" not in value else [value]:
            with pytest.raises(BadKey):
                store.key_of(spelling)


class TestDirectory(Conformance):
    @pytest.fixture
    def store(self, tmp_path):
        (tmp_path / "store").mkdir()
        return opened(f"file://{tmp_path}/store/")

    def test_links_are_never_followed(self, store, tmp_path):
        (tmp_path / "outside").mkdir()
        (tmp_path / "outside/file").write_text("precious")
        (tmp_path / "store/folder").symlink_to(tmp_path / "outside")
        (tmp_path / "store/file").symlink_to(tmp_path / "outside/file")
        assert sorted(remove(store, "folder/file", "file")) == ["file", "folder/file"]
        assert (keys(store), (tmp_path / "outside/file").read_text()) == ([], "precious")

    def test_a_folder_that_is_moved_out_in_mid_batch_keeps_its_files(self, store, tmp_path, monkeypatch):
        def unlink_and_move(*arguments, **options):
            monkeypatch.undo()
            os.unlink(*arguments, **options)
            (tmp_path / "store/y").rename(tmp_path / "outside")

        for key in ("y/1/f", "y/2/f"):
            store.write(key, b"")
        monkeypatch.setattr(os, "unlink", unlink_and_move)
        remove(store, "y/1/f", "y/2/f")
        assert len(list(tmp_path.glob("outside/*/f"))) == 1

    def test_a_folder_that_is_moved_out_keeps_its_emptied_folders(self, store, tmp_path, monkeypatch):
        def remove_and_move(*arguments, **options):
            monkeypatch.undo()
            os.rmdir(*arguments, **options)
            (tmp_path / "store/y").rename(tmp_path / "outside")

        for key in ("y/1/f", "y/2/f"):
            store.write(key, b"")
        remove(store, "y/1/f", "y/2/f")
        monkeypatch.setattr(os, "rmdir", remove_and_move)
        monkeypatch.setattr("daybook.stores.directory.WAITS_IN_FLIGHT", 1)
        store.remove_emptied_folders(())
        assert [path.name for path in tmp_path.glob("outside/*")] == ["2"]

    def test_an_absolute_path_must_be_inside(self, store, tmp_path):
        assert store.key_of(f"{tmp_path}/store/./a//b") == "a/b"
        with pytest.raises(BadKey):
            store.key_of(f"{tmp_path}/store-old/a")

    def test_a_disk_that_goes_away_is_not_an_empty_store(self, store, tmp_path):
        (tmp_path / "store").rmdir()
        with pytest.raises(Refused, match="mounted"):
            remove(store, "a")

    def test_an_empty_directory_in_the_disks_place_is_not_the_store(self, store, tmp_path):
        store.write("a", b"")
        (tmp_path / "store").rename(tmp_path / "unmounted")
        (tmp_path / "store").mkdir()
        with pytest.raises(Refused, match="still mounted"):
            remove(store, "a")

    def test_the_nearest_folder_that_stays_is_synced_after_a_removal(self, store, tmp_path, monkeypatch):
        root, gone = tmp_path / "store", ["a/b/c/1", "d/1", "e/f/1"]
        for key in [*gone, "a/2", "e/f/2"]:
            store.write(key, b"")
        synced = {}
        monkeypatch.setattr(
            os,
            "fsync",
            lambda fd: synced.update({os.fstat(fd).st_ino: sorted(e.name for e in os.scandir(fd))}),
        )
        assert store.remove_with_folders(store.resolve(gone).values(), lambda: None, ()) == {}
        names = {folder: synced[(root / folder).stat().st_ino] for folder in ("", "a", "e/f")}
        assert names == {"": ["a", "e"], "a": ["2"], "e/f": ["2"]}

    def test_a_file_whose_folder_cannot_be_synced_is_not_known_to_be_gone(self, store, tmp_path, monkeypatch):
        for key in ("a/1", "a/b/1", "ab/1"):
            store.write(key, b"")

        def failing(descriptor):
            if os.fstat(descriptor).st_ino == (tmp_path / "store/a").stat().st_ino:
                raise OSError(errno.EIO, "Input/output error")

        monkeypatch.setattr(os, "fsync", failing)
        assert sorted(remove(store, "a/1", "a/b/1", "ab/1")) == ["a/1", "a/b/1"]

    def test_a_file_that_was_replaced_since_it_was_found_stays(self, store, tmp_path):
        store.write("app.log.1", b"old")
        found = store.find(["app.log.1"])
        os.utime(tmp_path / "store/app.log.1", (5, 5))
        assert list(store.remove(found.values())) == keys(store) == ["app.log.1"]


class TestS3(Conformance):
    @pytest.fixture
    def store(self, bucket):
        return opened(f"s3://{bucket()[1]}/some prefix/")

    def test_a_leading_slash_makes_another_key(self, store):
        store.write("a", b"")
        remove(store, "/a")
        assert keys(store) == ["a"]

    @pytest.mark.parametrize("thorough", [False, True])
    def test_it_tells_a_folder_from_a_key(self, store, thorough):
        for key in ("runs/1/log", "runs/10", "runs/2 b/deep/log"):
            store.write(key, b"")
        asked = ["runs/1", "runs/10", "runs/2", "runs/2 b"]
        assert store.folders(asked, thorough) == {"runs/1", "runs/2 b"}

    @pytest.mark.parametrize("denied", [[], ["ListObjectVersions"]])
    def test_a_token_that_may_not_ask_about_versioning_can_be_used(self, bucket, monkeypatch, denied):
        client, name = bucket()
        client.put_object(Bucket=name, Key="a", Body=b"")
        deny(monkeypatch, "GetBucketVersioning", *denied)
        store = opened(f"s3://{name}/")
        assert (remove(store, "a"), keys(store)) == ({}, [])

    def test_a_bucket_that_begins_to_keep_versions_has_removed_nothing(self, bucket):
        client, name = bucket()
        store = opened(f"s3://{name}/")
        store.write("a", b"")
        store.check()
        client.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
        assert "only hid it" in remove(store, "a")["a"].message

    def test_a_missing_bucket_is_refused(self, bucket):
        with pytest.raises(Refused, match="NoSuchBucket"):
            opened("s3://daybook-no-such-bucket/").check()


class TestVersionedS3(Conformance):
    @pytest.fixture
    def store(self, bucket):
        return opened(f"s3://{bucket('Enabled')[1]}/up/")

    @pytest.mark.parametrize("then", ["Enabled", "Suspended"])
    def test_every_version_and_marker_of_the_exact_key_goes(self, bucket, then):
        client, name = bucket()
        client.put_object(Bucket=name, Key="a+", Body=b"before versioning")
        client.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
        for key in ["a+"] * 25 + ["a+b"] * 2:
            client.put_object(Bucket=name, Key=key, Body=b"")
        client.delete_object(Bucket=name, Key="a+")
        client.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": then})
        store = opened(f"s3://{name}/")
        assert store.find(["a+"])["a+"].hidden
        if client.meta.endpoint_url != os.environ.get("DAYBOOK_TEST_S3_ENDPOINT"):
            # moto fails on a delete by version while versioning is suspended.
            client.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
        assert remove(store, "a+") == {}
        left = client.list_object_versions(Bucket=name)
        assert ([version["Key"] for version in left["Versions"]], left.get("DeleteMarkers")) == (
            ["a+b", "a+b"],
            None,
        )

    def test_pages_that_start_after_absent_keys_miss_no_version(self, store, monkeypatch):
        for name, value in {"PAGE": 9, "FIRST_PAGE": 5, "LEAST_IN_A_RANGE": 20}.items():
            monkeypatch.setattr(s3, name, value)
        counts = {f"{number:02}x": number % 3 for number in range(60)}
        for key in Counter(counts).elements():
            store.write(key, b"")
        assert len(store.resolve_by_pages(counts)) > 15
        found = {key: len(entry.versions + entry.covers) for key, entry in store.find(counts).items()}
        assert found == +Counter(counts)

    def test_a_locked_version_leaves_the_row_and_is_reported(self, bucket, app):
        client, name = bucket(ObjectLockEnabledForBucket=True)
        app.items(old=2)
        for key in ("k1", "k2"):
            client.put_object(Bucket=name, Key=key, Body=b"bytes")
        client.put_object_legal_hold(Bucket=name, Key="k1", LegalHold={"Status": "ON"})
        app.approved(object={"store": f"s3://{name}", "key": "key"})
        app.fails("1: its object 'k1' stays: AccessDenied")
        assert app.ids() == [1]
        assert client.get_object(Bucket=name, Key="k1")["Body"].read() == b"bytes"

    @pytest.mark.parametrize("cover", ["marker", "newer version"])
    def test_a_locked_version_never_comes_back(self, bucket, cover):
        client, name = bucket(ObjectLockEnabledForBucket=True)
        client.put_object(Bucket=name, Key="a", Body=b"taken down")
        client.put_object_legal_hold(Bucket=name, Key="a", LegalHold={"Status": "ON"})
        if cover == "marker":
            client.delete_object(Bucket=name, Key="a")
        else:
            client.put_object(Bucket=name, Key="a", Body=b"")
        store = opened(f"s3://{name}/")
        assert list(remove(store, "a")) == ["a"]
        assert [entry.size for entry in store.entries()] == ([] if cover == "marker" else [0])

    def test_versions_go_although_the_token_may_not_ask_whether_there_are_any(self, bucket, monkeypatch):
        client, name = bucket("Enabled")
        for _ in range(2):
            client.put_object(Bucket=name, Key="a", Body=b"")
        deny(monkeypatch, "GetBucketVersioning")
        assert remove(opened(f"s3://{name}/"), "a") == {}
        assert not {"Versions", "DeleteMarkers"} & client.list_object_versions(Bucket=name).keys()

    def test_versions_that_cannot_be_seen_are_not_taken_for_none(self, bucket, monkeypatch):
        client, name = bucket("Enabled")
        client.put_object(Bucket=name, Key="a", Body=b"")
        deny(monkeypatch, "GetBucketVersioning", "ListObjectVersions")
        store = opened(f"s3://{name}/")
        with pytest.raises(Refused, match="s3:ListBucketVersions"):
            remove(store, "a")
        assert keys(store) == ["a"]


@pytest.fixture
def blobs(tmp_path, monkeypatch):
    """Installs the plug-in of the manual."""
    (code,) = re.findall(r"(?s)```python\n(.*?)```", (REPOSITORY / "docs/store-plug-ins.md").read_text())
    (tmp_path / "daybook_blobs.py").write_text(code)
    (info := tmp_path / "daybook_blobs-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: daybook-blobs\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[daybook.stores]\nblobs = daybook_blobs:BlobStore\nlost = no_such:Store\nodd = os:getcwd\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("BLOBS_FILE", str(tmp_path / "blobs"))
    with closing(sqlite3.connect(tmp_path / "blobs", autocommit=True)) as conn:
        conn.execute("create table blobs (url text primary key, at text, body blob)")


class TestPlugIn(Conformance):
    @pytest.fixture
    def store(self, blobs):
        return opened("blobs://main/uploads/")

    def test_a_policy_deletes_from_it_and_a_broken_plug_in_stops_no_other(self, store, project, conn):
        conn.execute(
            "create table uploads (id serial primary key, at timestamptz, key text);"
            "insert into uploads (at, key) values ('2020-01-01', 'a'), ('2020-01-01', 'b'),"
            " (now(), 'blobs://main/uploads/b')"
        )
        for key in "ab":
            store.write(key, b"")
        daybook = project.configure("""
            retention:
              timezone: UTC
              policies:
                uploads: {table: uploads, age: at, keep: 1 day, object: {store: "Blobs://main/uploads", key: key}}
                lost: {keep: 1 day, files: {store: "lost://a/", pattern: "*"}}
                odd: {keep: 1 day, files: {store: "odd://a/", pattern: "*"}}
        """)
        errors = {each.policy: each.error for each in daybook.apply()}
        assert "cannot be loaded" in errors["lost"] and "must be a subclass" in errors["odd"]

        daybook.retention.run("uploads", None, Origin(), threading.Event())
        daybook.retention.approve("uploads", "ada")
        assert daybook.retention.run("uploads", None, Origin(), threading.Event()).status == "verified"
        assert keys(store) == ["b"]
