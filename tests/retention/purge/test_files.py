import errno
import os
from datetime import UTC, datetime

import pytest

from daybook.airflow.connections import AirflowServices
from daybook.common.errors import Refused
from daybook.retention.holds import release_holds
from daybook.stores import open_store
from sandbox.s3_stub import error

CUTOFF = datetime(2026, 7, 13, tzinfo=UTC).timestamp()
ORPHANS = {"store": "s3://uploads/", "key": "key", "remove_orphans": True}


@pytest.fixture
def logs(tmp_path):
    folder = tmp_path / "logs"
    ages = {
        "a.log.1": -1,
        "b.log.1": -1,
        "c.log.1": 0,
        "a.log": -1,
        "old/d.log.1": -1,
        "undated.log.1": -CUTOFF,
    }
    for name, seconds in ages.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_text("line")
        os.utime(folder / name, (0, CUTOFF + seconds))
    return folder


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_files_go_by_pattern_and_modification_time(app, logs):
    app.policy(files={"store": f"file://{logs}", "pattern": "*.log.*"})
    eligible = app.run().detail["report"]["reasons"]["eligible"]
    assert (sorted(eligible["sample"]), eligible["bytes"], len(names(logs))) == (["a.log.1", "b.log.1"], 8, 6)
    assert app.enforce().status == "verified"
    assert names(logs) == ["a.log", "c.log.1", "old/d.log.1", "undated.log.1"]
    [gone] = app.explain("a.log.1").deletions
    assert (gone.action, gone.age.timestamp(), gone.approved_by) == ("file removed", CUTOFF - 1, "approver")
    (logs / "new.log.1").touch()
    assert (app.explain("a.log").state, app.explain("new.log.1").state) == ("excluded", "too_young")


def test_files_can_be_held_by_name_or_by_pattern(app, logs):
    app.approved(files={"store": f"file://{logs}", "pattern": "**/*.log.*"})
    app.hold("a.log.1")
    assert app.hold(where="old/*").records == 1
    with pytest.raises(Refused, match="has no"):
        app.hold("z.log.1")
    assert app.counts() == {"eligible": 1, "held": 2}
    assert app.explain("a.log.1").state == "held"
    release_holds(app.conn, "items", "counsel", where="old/*")
    assert app.run().completed == 2
    assert "a.log.1" in names(logs)


def test_a_file_that_a_table_owns_is_left_to_its_row(app, logs):
    app.items(young=1)
    app.sql("update items set key = './a.log.1'")
    (logs.parent / "link").symlink_to(logs)
    app.policy(object={"store": f"file://{logs.parent}/link", "key": "key"})
    app.enforce("logs", files={"store": f"file://{logs}", "pattern": "*.log.1"})
    assert {"a.log.1", "b.log.1"} & set(names(logs)) == {"a.log.1"}


def test_a_name_that_is_not_text_is_reported_and_left(app, logs):
    path = os.fsencode(logs) + b"/\xff.log.1"
    os.close(os.open(path, os.O_CREAT))
    os.utime(path, (9, 9))
    run = app.enforce(files={"store": f"file://{logs}", "pattern": "*.log.1"})
    assert (run.completed, run.detail["report"]["reasons"]["bad_key"]["count"]) == (2, 1)


def test_objects_removed_before_a_crash_are_recorded_once(app, s3):
    s3.put({"logs/a": b"", "logs/b": b"", "logs-other/c": b""})
    app.approved(files={"store": "s3://b/logs", "pattern": "*"})
    s3.key_errors = {"logs/b": "AccessDenied"}
    s3.after = lambda request: error(403, "Crash") if request.operation == "delete" else None
    app.fails("Crash")
    s3.after, s3.key_errors = lambda _: None, {}
    assert app.run().completed == 2
    assert [len(app.explain(key).deletions) for key in "ab"] == [1, 1]
    assert list(s3.objects) == ["logs-other/c"]


def test_orphans_stay_unless_the_rule_says_so(app, s3, uploads):
    uploads(old=1)
    s3.put({"stray": b""})
    app.run()
    assert "stray" in s3.objects


def test_only_true_orphans_past_their_grace_go(app, s3, uploads):
    app.sql("create table avatars (id int primary key, created_at timestamptz, path text)")
    app.sql("insert into avatars values (1, now(), 'me.png')")
    app.policy("avatars", table="avatars", object={"store": "s3://uploads/avatars", "key": "path"})
    app.policy("exports", files={"store": "s3://uploads/exports", "pattern": "*"}, keep="20 years")
    s3.put({"stray": b"123", "avatars/me.png": b"", "exports/tax.csv": b""})
    uploads(old=1, object=ORPHANS, archive={"store": "s3://uploads/archive"})
    assert app.report()["orphans"]["sample"] == ["stray"]

    s3.modified = "2026-08-05T00:00:00.000Z"
    assert app.run().completed == 1
    s3.modified = "2026-08-05T23:59:59.000Z"
    assert app.run(day=app.run().logical_day.replace(day=13)).completed == 1
    assert sorted(key.split("/")[0] for key in s3.objects) == ["archive", "avatars", "exports", "k2"]
    assert app.explain("stray").deletions[0].action == "orphan removed"


@pytest.mark.parametrize("key", ["exports/2020//tax.csv", "exports/2020/./tax.csv"])
def test_another_policys_file_is_no_orphan_however_its_path_is_spelled(app, s3, uploads, key):
    app.policy("exports", files={"store": "s3://uploads/exports", "pattern": "2020/*"}, keep="20 years")
    s3.put({"stray": b"", key: b""})
    uploads(old=0, young=4, object=ORPHANS)
    app.run()
    assert set(s3.removed) == {"stray"}


def test_a_dot_in_an_objects_path_is_no_folder(app, s3):
    s3.put({"logs/./a": b"", "logs/old/b": b""})
    app.enforce(files={"store": "s3://b/logs", "pattern": "*/*"})
    assert list(s3.objects) == ["logs/./a"]


def test_an_emptied_table_does_not_make_every_object_an_orphan(app, s3, uploads):
    uploads(old=0, young=2, object=ORPHANS)
    app.sql("truncate items")
    app.fails("looks orphaned")
    assert s3.removed == []


def test_reconcile_reports_both_sides_and_deletes_nothing(app, s3, uploads, tmp_path):
    uploads(old=2, young=2)
    del s3.objects["k3"]
    s3.put({"stray": b"123", "stray2": b"4567"})
    app.sql("insert into items values (5, now(), '../outside'), (6, now(), null)")
    found = app.project.json("retention", "reconcile", "items", "--output", tmp_path / "found.jsonl")
    assert (found["objects"], found["rows"], found["within_grace"]) == (5, 6, 0)
    assert (found["orphans"]["sample"], found["orphans"]["bytes"]) == (["stray", "stray2"], 7)
    assert found["missing"]["sample"] == ["3", "5"]
    assert (len((tmp_path / "found.jsonl").read_text().splitlines()), s3.removed) == (4, [])


def test_a_stop_is_heard_during_a_long_listing(app, s3, uploads):
    uploads(old=0, young=4000, object=ORPHANS)
    pages = []
    s3.before = lambda request: (
        (pages.append(1) or app.stop.set()) if "continuation-token" in request.query else None
    )
    app.fails("told to stop", steps=["delete"])
    assert len(pages) == 1


@pytest.mark.parametrize(("pattern", "closed"), [("*.log.1", "old"), ("**/*.log.1", "lost+found")])
def test_a_folder_that_cannot_matter_is_not_opened(app, logs, monkeypatch, pattern, closed):
    (logs / "lost+found").mkdir()
    opened, scandir = [], os.scandir
    app.policy(files={"store": f"file://{logs}", "pattern": pattern})

    def noting(folder):
        opened.append(os.stat(folder).st_ino)  # noqa: PTH116 (it may be a descriptor)
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", noting)
    app.run()
    assert logs.stat().st_ino in opened
    assert (logs / closed).stat().st_ino not in opened


def test_a_folder_that_vanishes_once_it_is_open_ends_no_other_folders_listing(tmp_path, monkeypatch):
    """As a FUSE or network mount may answer. A local disk gives an empty listing."""
    for name in "abcd":
        (tmp_path / name).mkdir()
        (tmp_path / name / "f").touch()
    scandir, calls = os.scandir, []

    def vanishing(folder):
        calls.append(folder)
        if len(calls) == 2:
            raise FileNotFoundError(errno.ENOENT, "No such file or directory")
        return scandir(folder)

    store = open_store(f"file://{tmp_path}/", None, AirflowServices())
    store.check()
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", vanishing)
        patch.setattr(store, "check", lambda: None)
        found = list(store.entries())
    assert len(found) == 3
