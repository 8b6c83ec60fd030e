import os
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import psycopg
import pytest

from daybook.common.errors import Refused
from daybook.ledger.retention import claims
from daybook.retention.purge import claim_purger, passes
from sandbox.process import wait_until
from sandbox.s3_stub import error

OBJECT = {"store": "s3://uploads/", "key": "key"}


def on_delete(action):
    return lambda request: action(request) if request.operation == "delete" else None


def crash_after_removal(app, s3):
    """The objects go, but the run never hears of it."""
    s3.after = on_delete(lambda _: error(403, "AccessDenied"))
    app.fails("AccessDenied")
    s3.after = lambda _: None


def between_claim_and_removal(monkeypatch, action):
    settle = claim_purger.ClaimPurger.run

    def interfering(*arguments):
        monkeypatch.setattr(claim_purger.ClaimPurger, "run", settle)
        action()
        settle(*arguments)

    monkeypatch.setattr(claim_purger.ClaimPurger, "run", interfering)


def test_rows_are_claimed_first_and_go_only_after_their_objects(app, s3, uploads):
    uploads(old=2, columns="deleting bigint", object=OBJECT | {"stamp": "deleting"})
    seen = []
    stamps = "select array(select deleting from items order by id)"
    s3.after = on_delete(lambda _: seen.append((app.value(stamps), app.explain(1).state, app.recorded())))
    run = app.run()
    assert seen == [([run.id, run.id, None], "deleting", [])]
    assert (app.ids(), list(s3.objects), app.claimed()) == ([3], ["k3"], [])
    assert app.explain("s3://uploads/k1").deletions[0].objects == ["k1"]


def test_an_absent_object_is_fine(app, s3, uploads):
    uploads(old=2)
    del s3.objects["k1"]
    assert app.run().completed == 2


@pytest.mark.parametrize(
    "change",
    [
        "update items set created_at = now() where id = 2",
        "insert into invoices values (2)",
        "hold",
        "hold a set",
    ],
)
def test_a_row_protected_after_its_claim_keeps_row_and_bytes(app, s3, uploads, monkeypatch, change):
    uploads(old=3, columns="deleting text", object=OBJECT | {"stamp": "deleting"})
    app.sql("create table invoices (item_id bigint references items)")
    holds = {"hold": lambda: app.hold(2), "hold a set": lambda: app.hold(where="id = 2")}
    between_claim_and_removal(monkeypatch, holds.get(change, lambda: app.sql(change)))
    assert app.run().status == "verified"
    assert (app.ids(), sorted(s3.objects), app.claimed()) == ([2, 4], ["k2", "k4"], [])
    assert app.value("select count(deleting) from items") == 0


def test_a_row_that_gets_another_object_after_its_claim_takes_the_new_one(app, s3, uploads, monkeypatch):
    uploads(old=1)
    s3.put({"new": b""})
    between_claim_and_removal(monkeypatch, lambda: app.sql("update items set key = 'new' where id = 1"))
    app.run()
    assert (s3.removed, app.explain(1).deletions[0].objects) == (["new"], ["new"])


def test_nothing_commits_against_a_row_while_its_object_is_being_removed(app, s3, uploads):
    uploads(old=1)
    removing, carry_on = threading.Event(), threading.Event()
    s3.before = on_delete(lambda _: removing.set() or (carry_on.wait() and None))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(app.run)
        removing.wait()
        holding = pool.submit(app.hold, 1)
        wait_until(lambda: app.value("select count(*) from pg_locks where not granted"), "the hold to wait")
        with pytest.raises(psycopg.errors.LockNotAvailable):
            app.sql("select from items where id = 1 for update nowait")
        carry_on.set()
        with pytest.raises(Refused, match="has no row"):
            holding.result()
        assert running.result().status == "verified"


def test_a_hold_that_came_too_late_keeps_the_row_and_is_named(app, s3, uploads):
    uploads(old=2)
    crash_after_removal(app, s3)
    app.hold(1)
    app.fails("1: the row stays, but its object 'k1' was already gone")
    assert (app.ids(), app.claimed()) == ([1, 3], [])
    assert "already gone" in app.explain(1).summary


def test_a_later_day_first_settles_the_claims_of_an_earlier_one(app, s3, uploads):
    uploads(old=2, young=0)
    crash_after_removal(app, s3)
    assert app.run(day=date(2026, 8, 13)).completed == 2
    assert (app.recorded(), app.claimed()) == ([1, 2], [])


def test_a_backfill_leaves_a_later_days_claims_alone(app, s3, uploads):
    uploads(old=2)
    crash_after_removal(app, s3)
    assert app.run(day=date(2026, 6, 1)).status == "verified"
    assert app.claimed() == ["1", "2"]


def test_a_rule_edited_between_a_crash_and_the_resume_is_the_one_that_counts(app, s3, uploads):
    uploads(old=2)
    s3.before = on_delete(lambda _: error(403, "AccessDenied"))
    app.fails("AccessDenied")
    s3.before = lambda _: None
    app.policy(object=OBJECT, where="id <> 1")
    assert (app.run().status, app.ids(), s3.removed) == ("reported", [1, 2, 3], [])
    app.enforce()
    assert (app.ids(), s3.removed, app.claimed()) == ([1, 3], ["k2"], [])


def test_a_claim_on_a_table_that_was_renamed_since_is_not_let_go_in_silence(app, s3, uploads):
    uploads(old=1)
    crash_after_removal(app, s3)
    app.sql("alter table items rename to documents")
    app.approved(table="documents", object=OBJECT, where="false")
    app.fails("1: the row may have stayed without what run 1 took")
    assert (app.context.alerts()[0].code, app.claimed()) == ("lost_object", [])


def test_claims_under_another_store_are_let_go(app, s3, uploads):
    uploads(old=1)
    crash_after_removal(app, s3)
    s3.put({"moved/k1": b"", "moved/k2": b""})
    app.approved(object=OBJECT | {"store": "s3://uploads/moved"}, where="false")
    app.fails("already gone")
    assert (app.ids(), app.claimed()) == ([1, 2], [])


@pytest.mark.parametrize("timing", ["", "deferrable initially deferred"])
def test_bytes_stay_where_a_trigger_refuses_the_row(app, s3, uploads, timing):
    uploads(old=3)
    app.sql(f"""
        create function guard() returns trigger language plpgsql as $$ begin raise exception 'sealed'; end $$;
        create constraint trigger guard after delete on items {timing} for each row when (old.id = 2) execute function guard()
    """)
    app.fails("2: sealed")
    assert (app.ids(), sorted(s3.objects), app.claimed()) == ([2, 4], ["k2", "k4"], [])


@pytest.mark.parametrize("spelling", ["k1", "s3://uploads/k1"])
def test_bytes_stay_while_a_surviving_row_has_the_same_key(app, s3, uploads, spelling):
    uploads(old=2)
    app.sql(f"update items set key = '{spelling}' where id = 3")
    app.run()
    assert (app.ids(), s3.removed) == ([3], ["k2"])
    assert app.explain(1).deletions[0].kept_objects == ["k1"]


def test_bytes_stay_while_another_policys_table_has_the_same_object(app, s3):
    app.items(old=2)
    app.sql("create table avatars (id int primary key, created_at timestamptz, path text)")
    app.sql("insert into avatars values (1, now(), 'up/k1')")
    s3.put({"up/k1": b"", "up/k2": b""})
    app.policy("avatars", table="avatars", object={"store": "s3://b", "key": "path"})
    app.enforce(object={"store": "s3://b/up", "key": "key"})
    assert list(s3.objects) == ["up/k1"]


def test_a_shared_object_goes_with_its_last_row_however_batches_overlap(app, s3, uploads):
    uploads(old=64, batch_size=2)
    s3.seconds_a_request = 0.02
    app.sql(
        "update items set key = case when id % 2 = 0 then 'k' || ((id - 1) / 8 * 8 + 2) else key end "
        "where id <= 64"
    )
    wanted = set(app.value("select array_agg(key) from items where id <= 64"))
    app.run()
    assert set(s3.removed) == wanted


def test_an_object_that_thousands_of_rows_share_hides_no_other_shared_one(app, s3, uploads):
    uploads(old=3)
    app.sql("""
        insert into items (id, created_at, key) select n, now(), 'k1' from generate_series(100, 12000) n;
        insert into items (id, created_at, key) values (20000, now(), 'k2')
    """)
    assert app.run().completed == 3
    assert set(s3.removed) == {"k3"}


def test_rows_may_have_several_objects_or_none(app, s3):
    app.items(columns="thumb text")
    app.sql("""insert into items values (1, '2020-01-01', 'a', 's3://b/up/a small'), (2, '2020-01-01', null, 'b'),
                                        (3, '2020-01-01', '', null)""")
    s3.put(dict.fromkeys(["up/a", "up/a small", "up/b", "up/", "up/other", "a"], b""))
    app.enforce(object={"store": "s3://b/up", "key": ["key", "thumb"]})
    assert (app.ids(), sorted(s3.objects)) == ([], ["a", "up/", "up/other"])
    assert app.explain("b", by_object=True).deletions[0].key == "2"


@pytest.mark.parametrize(
    "key",
    ["../k3", "s3://other/k3", "s3://uploads/", "https://cdn.example.com/k3", "gs://uploads/k3", "x" * 1025],
)
def test_a_bad_key_keeps_its_row_and_holds_up_no_other(app, s3, uploads, key):
    uploads(old=2)
    app.sql(f"update items set key = '{key}' where id = 1")
    app.fails(r"1 eligible records are left \(1: ")
    assert (app.ids(), s3.removed, app.claimed()) == ([1, 3], ["k2"], [])


def test_an_error_for_one_key_keeps_only_that_row(app, s3, uploads):
    uploads(old=4, batch_size=2, workers=1)
    s3.key_errors = {"k2": "AccessDenied", "k3": "InternalError"}
    run = app.fails("2: its object 'k2' stays: AccessDenied")
    assert (app.ids(), app.claimed(), run.cursor) == ([2, 3, 5], ["2", "3"], None)
    s3.key_errors = {}
    assert app.run().status == "verified"
    assert app.recorded() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "reply", [(200, b""), (200, b"<DeleteResult/>"), error(503, "SlowDown"), (502, b"<html>")]
)
def test_no_row_goes_without_the_stores_word_for_its_key(app, s3, uploads, reply):
    uploads(old=2)
    s3.before = on_delete(lambda _: reply)
    run = app.fails("s3://uploads/")
    assert (app.ids(), run.reason, run.phase_seconds["waiting for store"] > 0) == ([1, 2, 3], "error", True)


def test_a_key_that_the_reply_leaves_out_is_not_gone(app, s3, uploads):
    uploads(old=2)
    s3.after = on_delete(lambda _: (200, b"<DeleteResult><Deleted><Key>k1</Key></Deleted></DeleteResult>"))
    app.fails("left this key out")
    assert app.ids() == [2, 3]


def test_it_slows_down_when_the_store_asks(app, s3, uploads):
    uploads(old=40, batch_size=1)
    s3.seconds_a_request, slots, refused = 0.02, threading.Semaphore(2), []
    s3.before = on_delete(
        lambda _: None if slots.acquire(blocking=False) else refused.append(1) or error(503, "SlowDown")
    )
    s3.after = on_delete(lambda _: slots.release())
    assert app.run().completed == 40
    assert sorted(s3.removed) == sorted(set(s3.removed))


def test_a_store_with_none_of_the_objects_stops_the_run(app, s3, uploads):
    uploads(old=3, object=OBJECT | {"store": "s3://uploads/wrong-prefix"})
    app.sql("update items set key = null where id = 1")
    assert app.fails("has none of 3 sampled objects").reason == "refused"
    assert app.ids() == [1, 2, 3, 4]
    app.policy(object=OBJECT | {"store": "s3://uploads/wrong-prefix"}, check_store=False)
    assert app.run().completed == 3


def test_a_tombstone_removes_the_object_even_where_it_keeps_the_key(app, s3, uploads):
    uploads(old=3, columns="purged_at timestamptz", tombstone={"purged_at": "now"}, batch_size=1, workers=1)
    app.sql("update items set key = 'k1' where id = 2")
    app.run()
    assert (app.ids(), sorted(s3.objects)) == ([1, 2, 3, 4], ["k2", "k4"])


def test_three_uploads_stopped_with_one_recorded_and_one_removed(app, s3, uploads, monkeypatch):
    uploads(old=3)
    monkeypatch.setattr(claim_purger, "MOST_LOCKED", 1)
    s3.after = on_delete(lambda request: error(403, "Crash") if request.keys == ["k2"] else None)
    run = app.fails("Crash")
    assert (app.ids(), app.recorded(), app.claimed(), run.cursor) == ([2, 3, 4], [1], ["2", "3"], None)
    s3.after = lambda _: None
    resumed = app.run()
    assert (resumed.id, resumed.attempted, resumed.completed) == (run.id, 3, 3)
    assert (s3.removed, app.recorded()) == (["k1", "k2", "k2", "k3"], [1, 2, 3])


def test_a_claim_is_struck_out_key_by_key(app, uploads):
    uploads(old=1)
    app.sql(
        """insert into daybook.claims (run_id, kind, items) values (1, 'rows', '{"a": [], "b''": [], "c": []}')"""
    )
    claim = claims.Claim(1, "rows", {"a": [], "b'": [], "c": []}, 1, 1)
    claims.settle(app.conn, claim, ["b'"])
    assert app.claimed() == ["a", "c"]
    claims.settle(app.conn, claim, ["a", "c"])
    assert app.value("select count(*) from daybook.claims") == 0


@pytest.mark.parametrize("shape", ["'a//b/' || id", "'./a/' || id", "case id when 5 then '/k5' else key end"])
def test_keys_that_are_not_tidy_paths_go_from_a_versioned_bucket(app, s3, uploads, shape):
    uploads(old=100)
    app.sql(f"update items set key = {shape}")
    s3.versioned, s3.objects = True, {}
    s3.put(dict.fromkeys(app.value("select array_agg(key) from items"), b""))
    assert (app.run().completed, len(s3.objects)) == (100, 1)


@pytest.mark.parametrize("spelling", ["u//k", "./u/./k", "u/k/", "{root}//u/k", "file://{root}/u//k"])
def test_a_file_stays_however_a_surviving_row_spells_its_path(app, tmp_path, spelling):
    app.items(old=1, young=1)
    app.sql(f"update items set key = case id when 1 then 'u//k' else '{spelling.format(root=tmp_path)}' end")
    (tmp_path / "u").mkdir()
    (tmp_path / "u/k").touch()
    os.utime(tmp_path / "u/k", (9, 9))
    app.enforce(object={"store": f"file://{tmp_path}", "key": "key", "remove_orphans": True})
    assert (app.ids(), (tmp_path / "u/k").exists()) == ([2], True)


def test_no_further_request_goes_out_once_the_rows_are_no_longer_locked(app, s3, uploads, monkeypatch):
    uploads(old=2)
    monkeypatch.setattr("daybook.stores.s3.PAGE", 1)
    end = "select pg_terminate_backend(pid, 5000) from pg_stat_activity where state = 'idle in transaction' and datname = current_database()"
    s3.after = on_delete(lambda _: app.sql(end))
    app.fails("PostgreSQL")
    assert s3.removed == ["k1"]


def test_a_stamp_that_cannot_be_cleared_holds_up_no_other(app, s3, uploads):
    uploads(old=3, columns="deleting bigint", object=OBJECT | {"stamp": "deleting"})
    s3.before = on_delete(lambda _: error(403, "AccessDenied"))
    app.fails("AccessDenied")
    s3.before = lambda _: None
    app.sql("""
        create function guard() returns trigger language plpgsql as $$ begin raise exception 'sealed'; end $$;
        create trigger guard before update or delete on items for each row when (old.id = 2) execute function guard()
    """)
    app.fails("2: sealed")
    assert (app.ids(), app.claimed()) == ([2, 4], [])


def test_a_locked_row_is_claimed_once(app, uploads):
    uploads(old=2)
    with app.project.database.connect() as other, other.transaction():
        other.execute("select from items where id = 1 for update")
        assert (app.fails("such as 1").attempted, app.claimed()) == (2, ["1"])


def test_a_locked_row_that_turns_young_as_the_sweep_ends_is_let_go(app, s3, uploads, monkeypatch):
    uploads(old=2)
    settle = passes.settle_claims
    with app.project.database.connect() as other:
        other.execute("begin; select from items where id = 1 for update")

        def commit_once_it_was_skipped(*arguments):
            if not (all_settled := settle(*arguments)):
                other.execute("update items set created_at = now() where id = 1; commit")
            return all_settled

        monkeypatch.setattr(passes, "settle_claims", commit_once_it_was_skipped)
        assert app.run().status == "verified"
    assert (app.ids(), app.claimed(), s3.removed) == ([1, 3], [], ["k2"])


def test_the_claims_of_a_policy_that_left_the_file_can_be_abandoned(app, s3, uploads):
    uploads(old=1, columns="deleting bigint", object=OBJECT | {"stamp": "deleting"})
    crash_after_removal(app, s3)
    app.policies.clear()
    app.policy("other", where="false")
    app.project.run("apply")
    assert app.project.json("retention", "abandon", "items")["abandoned"] == [
        {"run": 1, "kind": "rows", "keys": ["1"]}
    ]
    assert (app.claimed(), app.value("select count(deleting) from items")) == ([], 0)
    assert "tester abandoned its claim" in app.explain(1).summary


def test_a_claim_on_a_value_that_no_longer_names_a_key_is_let_go(app, s3, uploads):
    uploads(old=2)
    app.sql("""
        update items set key = 'gs://uploads/k1' where id = 1;
        insert into daybook.claims (run_id, kind, items) values (1, 'rows', '{"1": ["gs://uploads/k1"]}')
    """)
    app.fails("1: 'gs://uploads/k1' is outside")
    assert (app.ids(), app.claimed(), s3.removed) == ([1, 3], [], ["k2"])


def test_a_locked_twin_does_not_go_without_its_new_object(app, s3, database, monkeypatch):
    app.items(2, 1, "twin int")
    app.sql("alter table items drop constraint items_pkey; update items set twin = id / 3")
    app.sql("update items set key = null where id = 2")
    s3.put({"k1": b"", "k3": b""})
    app.approved(object={"store": "s3://uploads/", "key": "key"}, identity=["twin"])
    lock = claim_purger.ClaimPurger.lock

    def lock_amid_an_upload(*arguments):
        monkeypatch.setattr(claim_purger.ClaimPurger, "lock", lock)
        s3.put({"k2": b""})
        with database.connect() as other, other.transaction():
            other.execute("update items set key = 'k2' where id = 2")
            return lock(*arguments)

    monkeypatch.setattr(claim_purger.ClaimPurger, "lock", lock_amid_an_upload)
    assert (app.run().status, app.ids(), list(s3.objects)) == ("verified", [3], ["k3"])
