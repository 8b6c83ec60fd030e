import csv

import pytest

from daybook.retention.purge import locking, rows
from sandbox.s3_stub import error


@pytest.fixture(params=[2, 12], ids=["at once", "in steps"])
def each(request, small_pages):
    """How many files an item has."""
    return request.param


def files(app, store, old, each, link="references items", indexed=True, columns=""):
    """File 102 is the second of item 1."""
    app.items(old, 1, columns)
    app.sql(f"""
        create table files (id int primary key, item_id bigint {link}, path text, gone_at timestamptz);
        insert into files select id * 100 + n, id, 'f' || id * 100 + n from items, generate_series(1, {each}) n;
        create index on files (path);
        {"create index on files (item_id)" if indexed else ""}""")
    store.put(*named(app))


def named(app):
    return sorted(app.value("select array(select distinct path from files where path is not null)"))


def child(store, place=None, **more):
    return [{"table": "files", "object": {"store": store.url} | (place or {"key": "path"})} | more]


def crash_after_removal(app, bucket):
    bucket.s3.after = lambda request: error(403, "AccessDenied") if request.operation == "delete" else None
    app.fails("AccessDenied")
    bucket.s3.after = lambda _: None


@pytest.mark.parametrize(
    ("link", "indexed", "more"),
    [
        ("references items", True, {}),
        ("references items on delete cascade", True, {}),
        ("references items", False, {}),
        ("", True, {"join": "files.item_id = items.id"}),
    ],
    ids=["plain key", "cascade", "no index", "join"],
)
def test_childrens_objects_go_with_a_parent_that_has_none(app, store, each, link, indexed, more):
    files(app, store, 2, each, link, indexed)
    app.sql("insert into files values (199, 1, null)")
    app.approved(delete_with=child(store, **more))
    told = f"The rows that go from public.files own {2 * each} objects in {store.url}. What is shared stays."
    assert told in app.report()["warnings"]
    run = app.run()
    assert (run.status, run.completed, app.ids(), app.claimed()) == ("verified", 2, [3], [])
    assert (store.stored(), len(named(app))) == (named(app), each)
    for found in (app.explain("f102"), app.explain(store.url + "f102"), app.explain(102, table="files")):
        assert [(gone.key, gone.with_record, gone.objects) for gone in found.deletions] == [
            ("102", "1", ["f102"])
        ]
    assert "'f301' in public.files.path" in app.explain("f301").summary


def test_each_level_may_have_its_own_store_and_kind(app, bucket, disk, each, tmp_path):
    files(app, disk, 1, each)
    app.sql("""
        create table versions (id int primary key, file_id int not null references files);
        create table previews (id int primary key, version_id int references versions on delete cascade);
        create index on versions (file_id); create index on previews (version_id);
        insert into versions select id, id from files; insert into previews select id, id from versions""")
    previews = {n: [f"p/{n}/{size}" for size in range(7 if n == 101 else 2)] for n in app.ids("previews")}
    bucket.put("k1", "k2", *(key for keys in previews.values() for key in keys))
    preview = {"table": "previews", "object": {"store": bucket.url, "folder": {"sql": "'p/' || id"}}}
    run = app.enforce(
        object={"store": bucket.url, "key": "key"},
        delete_with=[*child(disk), "versions", preview],
        archive={"store": bucket.url + "~archive"},
    )
    assert (run.status, disk.stored()) == ("verified", named(app))
    left = [key for key in bucket.stored() if not key.startswith("~")]
    assert left == ["k2", *(key for n in previews if n > 200 for key in previews[n])]
    assert app.explain("p/101/3").deletions[0].table == "public.previews"
    app.project.run("retention", "export", "--output", tmp_path / "all.csv")
    with (tmp_path / "all.csv").open() as file:
        exported = {(line["table"], line["key"]): line["objects"] for line in csv.DictReader(file)}
    assert [exported[f"public.{name}", "101"] for name in ("files", "versions", "previews")] == [
        "f101",
        "",
        "p/101/",
    ]


@pytest.mark.parametrize("cleared", [{"path": None}, {}], ids=["key cleared", "key left"])
def test_a_tombstoned_child_loses_its_object(app, store, each, cleared):
    files(app, store, 1, each)
    run = app.enforce(delete_with=child(store, tombstone={"item_id": None, "gone_at": "now"} | cleared))
    assert (run.status, len(app.ids("files"))) == ("verified", 2 * each)
    assert store.stored() == [f"f{201 + n}" for n in range(each)]
    assert app.explain("f101").state == "tombstoned"


def test_rows_of_the_own_table_take_their_objects_along(app, store, each):
    app.items(1, each + 1, "parent_id bigint references items")
    app.sql(
        f"create index on items (parent_id); update items set parent_id = id / 2 where id between 2 and {each + 1}"
    )
    store.put(*(f"k{n}" for n in app.ids()))
    run = app.enforce(object={"store": store.url, "key": "key"}, delete_with=["items"])
    assert (run.status, app.ids(), store.stored()) == ("verified", [each + 2], [f"k{each + 2}"])


def test_an_object_stays_for_a_surviving_row_and_goes_with_the_last(app, store, each):
    files(app, store, 2, each)
    app.sql(
        "update files set path = 'f301' where id = 101; update files set path = 'k1' where id in (102, 202)"
    )
    for path in ("k1", "k2", "k3"):
        store.put(path)
    app.sql("delete from files where id = 201")
    run = app.enforce(
        object={"store": store.url, "key": "key"}, delete_with=child(store), batch_size=1, lock_patience="9s"
    )
    assert (run.status, store.stored()) == (
        "verified",
        sorted(["f101", "f102", "f201", "f202", "k3", *named(app)]),
    )
    assert app.explain(101, table="files").deletions[0].kept_objects == ["f301"]


def test_a_held_object_of_a_child_stays(app, store, each):
    files(app, store, 1, each)
    app.policy("loose", files={"store": store.url, "pattern": "f*"})
    app.context.apply()
    app.hold("f102", "loose")
    assert app.enforce(delete_with=child(store)).status == "verified"
    assert store.stored() == ["f102", *named(app)]


def test_a_childs_bad_key_keeps_its_parent_and_no_other(app, store, each):
    files(app, store, 2, each)
    app.sql("update files set path = '../f101' where id = 101")
    app.approved(delete_with=child(store))
    app.fails(r"1: in public.files, '../f101' has a \.\. in its path")
    assert (app.ids(), app.value("select count(*) from daybook.claims where kind = 'rows'")) == ([1, 3], 0)
    assert set(named(app)) - set(store.stored()) == {"../f101"}


def test_no_child_goes_before_its_object(app, bucket, each):
    files(app, bucket, 2, each)
    bucket.s3.key_errors["f102"] = "AccessDenied"
    app.approved(delete_with=child(bucket))
    app.fails("in public.files, the object 'f102' stays")
    assert (app.ids(), 102 in app.ids("files")) == ([1, 3], True)
    bucket.s3.key_errors.clear()
    assert (app.run().status, bucket.stored()) == ("verified", named(app))


def test_the_bytes_stay_where_the_database_refuses(app, store, each):
    files(app, store, 1, each)
    app.sql("create table uses (file_id int references files); insert into uses values (102)")
    assert app.enforce(delete_with=child(store)).completed == 0
    assert len(store.stored()) == 2 * each


def test_a_child_that_arrives_after_the_claim_goes_with_its_object(app, store, each, before_removal):
    files(app, store, 1, each)
    app.approved(delete_with=child(store), lock_patience="5s")
    before_removal(lambda: (store.put("late"), app.sql("insert into files values (100, 1, 'late')")))
    assert (app.run().status, app.ids(), store.stored()) == ("verified", [2], named(app))


def test_a_child_that_moves_after_the_claim_keeps_its_object(app, store, each, before_removal):
    files(app, store, 1, each)
    app.approved(delete_with=child(store), lock_patience="5s")
    before_removal(lambda: app.sql("update files set item_id = 2 where id = 101"))
    assert (app.run().status, app.ids(), store.stored()) == ("verified", [2], named(app))
    assert "f101" in store.stored()


@pytest.mark.parametrize(
    "change",
    ["insert into files values (100, 1, 'late')", "insert into pins values (101)"],
    ids=["joins", "leaves"],
)
def test_a_join_that_changes_its_mind_inside_the_batch_loses_nothing(app, bucket, monkeypatch, change):
    files(app, bucket, 1, 2, link="")
    app.sql("create table pins (file_id int)")
    join = "files.item_id = items.id and not exists (select from pins where file_id = files.id)"
    app.approved(delete_with=child(bucket, join=join), lock_patience="5s")
    remove_rows = rows.remove_rows

    def changing_first(*arguments, **options):
        monkeypatch.setattr(rows, "remove_rows", remove_rows)
        app.sql(change)
        bucket.put(*named(app))
        return remove_rows(*arguments, **options)

    monkeypatch.setattr(rows, "remove_rows", changing_first)
    assert (app.run().status, app.ids(), bucket.stored()) == ("verified", [2], named(app))


def test_a_parent_with_too_many_other_children_still_takes_its_objects(app, store, monkeypatch):
    monkeypatch.setattr(locking, "MOST_BELOW", 10)
    files(app, store, 1, 2)
    app.sql("""
        create table notes (id serial primary key, item_id bigint references items);
        create index on notes (item_id); insert into notes (item_id) select 1 from generate_series(1, 50)""")
    run = app.enforce(delete_with=[*child(store), "notes"])
    assert (run.status, run.attempted, store.stored(), app.ids("notes")) == (
        "verified",
        1,
        ["f201", "f202"],
        [],
    )


def test_a_run_carries_on_after_a_crash(app, bucket, each):
    files(app, bucket, 1, each)
    app.approved(delete_with=child(bucket))
    crash_after_removal(app, bucket)
    assert (app.claimed(), len(app.ids("files"))) == (["1"], 2 * each)
    assert (app.run().status, bucket.stored(), len(app.recorded("cascaded"))) == (
        "verified",
        named(app),
        each,
    )


@pytest.mark.parametrize("held", ["parent", "child"])
def test_a_hold_after_a_crash_names_the_childs_object(app, bucket, each, held):
    files(app, bucket, 1, each)
    app.policy("files", table="files", age="gone_at")
    app.approved(delete_with=child(bucket))
    crash_after_removal(app, bucket)
    hold = app.hold(1) if held == "parent" else app.hold(101, "files")
    assert "a row of public.files stays, but its object 'f10" in hold.summary
    app.fails("was already gone")
    assert (app.ids(), app.claimed()) == ([1, 2], [])


def test_a_child_that_moved_after_a_crash_is_named(app, bucket, each):
    files(app, bucket, 1, each)
    app.approved(delete_with=child(bucket), lock_patience="5s")
    crash_after_removal(app, bucket)
    app.sql("update files set item_id = 2 where id = 101")
    app.fails("a row of public.files stays, but its object 'f10.' was already gone")


def test_the_wrong_store_of_a_child_stops_the_run(app, bucket, disk, each):
    files(app, bucket, 1, each)
    app.approved(delete_with=child(disk))
    app.fails(f"has none of {2 * each} sampled objects")
    assert len(app.ids("files")) == 2 * each


def test_verification_asks_the_childs_store(app, bucket):
    files(app, bucket, 1, 2)
    app.approved(delete_with=child(bucket))
    bucket.s3.after = lambda request: bucket.put("f101") if request.operation == "delete" else None
    app.fails("in public.files, 1 of all 2 objects are still there, such as f101")


def test_other_policies_take_neither_the_objects_nor_their_rows(app, store):
    files(app, store, 0, 2)
    store.put("stray")
    app.sql("""
        create table teams (id int primary key, at timestamptz); insert into teams values (1, '2020-01-01');
        alter table files add team_id int default 1 references teams on delete cascade""")
    app.policy(delete_with=child(store))
    app.enforce("loose", files={"store": store.url, "pattern": "*"})
    assert store.stored() == named(app)
    assert app.enforce("teams", table="teams", age="at", cascade="files").completed == 0
    run = app.enforce("teams", table="teams", age="at", delete_with=child(store))
    assert (run.completed, store.stored()) == (1, [])


def test_a_child_whose_other_objects_have_a_policy_keeps_its_parent(app, store):
    files(app, store, 2, 1)
    app.sql("alter table files add thumbnail text; update files set thumbnail = 't' where id = 101")
    app.policy(
        "files", table="files", age="gone_at", object={"store": store.url, "key": ["path", "thumbnail"]}
    )
    app.enforce(delete_with=child(store))
    assert (app.ids(), store.stored()) == ([1, 3], ["f101", "f301"])


def test_what_a_child_owns_is_checked_first(app, disk):
    files(app, disk, 1, 1)
    for children, problem in [
        (child(disk, {"key": "gone_at"}), "must be text"),
        (child(disk) + child(disk, {"folder": "path"}, by="item_id"), "two kinds of `object`"),
        (child(disk, {"key": "path", "store": disk.url + "unmounted"}), "Is the disk mounted"),
    ]:
        app.policy(delete_with=children)
        app.fails(problem, report_only=True)


@pytest.mark.timeout(3600)
def test_kill_9_among_children(app, bucket, kills):
    files(app, bucket, kills.rounds * 12, 3)
    app.sql("""
        insert into files select id * 100000 + n, id, id || '/' || n
        from items, generate_series(1, 2100) n where id % 12 = 3""")
    bucket.put(*named(app))
    app.approved(delete_with=child(bucket), batch_size=3, workers=2, lock_patience="20s")
    app.hold(where="id % 12 = 4")
    everything = app.ids("files")
    for _ in kills:
        assert set(named(app)) >= set(bucket.s3.objects.copy())
    assert app.ids() == [*range(4, kills.rounds * 12, 12), kills.rounds * 12 + 1]
    assert (bucket.stored(), app.claimed()) == (named(app), [])
    assert sorted(app.recorded("cascaded") + app.ids("files")) == everything
