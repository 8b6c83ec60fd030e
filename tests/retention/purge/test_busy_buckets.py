"""Runs of many batches, on a bucket that keeps versions or limits the rate of deletes."""

import pytest

from sandbox.s3_stub import error

OBJECT = {"store": "s3://uploads", "key": "key", "stamp": "deleting"}
STAMPED = "select array(select key from items where deleting is not null)"


@pytest.fixture(params=[["key"], ["key", "thumbnail"]], ids=["one key", "claimed ahead"])
def versioned(request, s3, uploads):
    s3.versioned, place = True, OBJECT | {"key": request.param}
    return lambda **policy: uploads(
        columns="deleting bigint, thumbnail text", object=place, check_store=False, **policy
    )


def test_a_batch_lists_its_versions_by_pages_after_its_claim(app, s3, versioned):
    versioned(old=400, batch_size=40, workers=1)
    claimed_at_a_page, lookups, late = set(), [], []

    def watch(request):
        if request.operation == "delete":
            late.extend(set(request.keys) - claimed_at_a_page)
        elif request.query.get("max-keys") != "20":
            claimed_at_a_page.update(app.value(STAMPED))
        elif len(s3.removed) < 400:
            lookups.append(request)

    s3.before = watch
    assert (app.run().status, list(s3.objects), late) == ("verified", ["k401"], [])
    assert len(lookups) < 40


def test_the_bucket_is_listed_about_once_however_the_keys_lie(app, s3, versioned):
    versioned(old=3000, young=3000, batch_size=250, workers=2)
    app.sql("update items set key = md5(key)")
    s3.objects.clear()
    s3.put(dict.fromkeys(app.value("select array(select key from items)"), b""))
    asked = []
    s3.before = lambda request: (
        asked.append(request.query.get("max-keys", 0)) if len(s3.removed) < 3000 else None
    )
    assert (app.run().completed, len(s3.objects)) == (3000, 3000)
    assert sum(map(int, asked)) < 2 * 6000


def test_a_row_that_takes_another_key_during_the_run_goes_with_that_object(
    app, s3, versioned, before_removal
):
    versioned(old=30, batch_size=10, workers=1)
    before_removal(lambda: app.sql("update items set key = 'moved' where id = 9") or s3.put({"moved": b""}))
    assert (app.run().status, sorted(s3.objects)) == ("verified", ["k31", "k9"])


def test_a_stop_leaves_no_row_claimed(app, s3, versioned):
    versioned(old=50, batch_size=10, workers=1)
    s3.after = lambda request: app.stop.set() if request.operation == "delete" else None
    assert app.fails("told to stop").completed == 10
    assert (app.claimed(), app.value(STAMPED), len(s3.removed)) == ([], [], 10)
    s3.after = lambda _: None
    app.stop.clear()
    assert app.run().attempted == 50


def test_a_migration_leaves_no_row_claimed(app, versioned, before_removal):
    versioned(old=50, batch_size=10, workers=1)
    before_removal(lambda: app.sql("alter table items add more int"), 1)
    app.fails("changed during the run")
    assert (app.claimed(), app.value(STAMPED)) == ([], [])


def test_an_object_that_arrives_during_the_run_goes_with_its_row(app, s3, versioned, before_removal):
    versioned(old=50, batch_size=10, workers=1)
    late = {key: s3.objects.pop(key) for key in (f"k{n}" for n in range(41, 51))}
    before_removal(lambda: s3.put(late), 2)
    assert (app.run().status, list(s3.objects)) == ("verified", ["k51"])


def test_a_listing_that_fails_leaves_no_row_claimed(app, s3, versioned):
    versioned(old=200, batch_size=10, workers=4)
    s3.before = lambda request: error(403, "AccessDenied") if request.query.get("max-keys") == "100" else None
    app.fails("AccessDenied")
    assert (app.claimed(), app.value(STAMPED), s3.removed) == ([], [], [])


def test_a_run_finishes_under_a_limit_on_deletes(app, s3, uploads, monkeypatch):
    uploads(old=240, batch_size=30)
    monkeypatch.setattr("daybook.retention.purge.pace.random.uniform", lambda *_: 0.5)
    s3.deletes_a_second = 120
    assert (app.run().status, list(s3.objects)) == ("verified", ["k241"])
