"""Rows that spell an object in another way than by its key."""

import os

import pytest

from daybook.retention.selection import object_column
from daybook.stores.addresses import Addresses

KEY = "2020/my d+é.pdf"
ENCODED = "2020/my%20d%2B%C3%A9.pdf"
OBJECT = {"store": "s3://acme/up/", "key": "key", "addresses": "https://cdn.example.com/files"}
CERTAIN = [
    f"s3a://acme/up/{KEY}",
    f"S3N://ACME/up/{KEY}",
    f"arn:aws:s3:::acme/up/{KEY}",
    f"https://acme.s3.amazonaws.com/up/{ENCODED}",
    f"https://acme.s3.amazonaws.com/up/{ENCODED.replace('%20', '+')}",
    f"https://acme.s3.amazonaws.com/up%2F{ENCODED}",
    f"HTTPS://Acme.S3.EU-West-1.amazonaws.com:443/up/{ENCODED}?X-Amz-Signature=secret",
    f"https://s3.dualstack.eu-west-1.amazonaws.com/acme/up/{ENCODED}#page=2",
    f"https://s3-eu-west-1.amazonaws.com/acme/up/{ENCODED}",
    f"http://acme.s3-website-us-east-1.amazonaws.com/up/{ENCODED}",
    f"https://acme.s3.cn-north-1.amazonaws.com.cn/up/{ENCODED}",
    f" https://acme.s3-accelerate.amazonaws.com/up/{ENCODED}\n",
    f"{{endpoint}}/acme/up/{ENCODED}",
    f"http://CDN.example.com/files/{ENCODED}?v=3",
]
DOUBTFUL = [
    ENCODED,
    ENCODED.replace("%20", "+"),
    ENCODED.replace("%", "%25"),
    f"/{KEY}",
    f"up/{KEY}",
    f"/acme/up/{KEY}",
    f"/media/{KEY}",
    f" {KEY}\r\n",
    f"{KEY}?1577836800",
    KEY.replace("/", "\\"),
    KEY.replace("é", "e\u0301"),
    "2020/",
    "2020",
    "s3://acme/up/2020/",
    f"acme.s3.amazonaws.com/up/{ENCODED}",
    f"//acme.s3.amazonaws.com/up/{ENCODED}",
    f"s3://former-bucket/up/{KEY}",
    f"https://minio.example.com/acme/up/{ENCODED}",
    f"https://images.example.com/resize?src={ENCODED}&w=9",
]


def set_key(app, number, value):
    app.conn.execute("update items set key = %s where id = %s", [value, number])


def test_every_spelling_keeps_its_object_and_no_other(app, s3):
    """An old row and an orphan for each spelling, told apart by their first folder."""
    spellings = [each.replace("{endpoint}", s3.endpoint) for each in CERTAIN + DOUBTFUL]
    count = len(spellings)
    app.items(old=count + 1, young=2 * count)
    kept = [KEY.replace("2020", str(3000 + number)) for number in range(2 * count)]
    for number, key in enumerate(kept):
        set_key(app, count + 2 + number, spellings[number % count].replace("2020", str(3000 + number)))
        set_key(app, number + 1, key) if number < count else None
    s3.put({f"up/{key}": b"" for key in [*kept, f"k{count + 1}", "stray", "30000/x"]})
    run = app.enforce(object=OBJECT | {"remove_orphans": True})
    assert (run.status, sorted(s3.removed)) == ("verified", ["up/30000/x", f"up/k{count + 1}", "up/stray"])
    counts = {reason: tally["count"] for reason, tally in run.detail["report"]["reasons"].items()}
    assert (counts["shared_object"], counts["doubtful_object"]) == (count, len(DOUBTFUL))
    assert counts["doubtful"] == len(DOUBTFUL)
    assert app.explain(1).deletions[0].kept_objects == [kept[0]]


@pytest.mark.parametrize("collation", ["C", "und-x-icu"])
@pytest.mark.parametrize("key", ["key", {"sql": "key || ''"}])
def test_the_first_full_address_in_a_column_keeps_its_object(
    app, s3, before_removal, monkeypatch, collation, key
):
    """By letters, `B` lies between `a` and `c`. By bytes it comes first."""
    monkeypatch.setattr(object_column, "SMALL_BYTES", 0)
    monkeypatch.setattr(object_column, "BUSY_SHARE", float("inf"))
    app.items(old=3, young=1)
    app.sql(f"""alter table items alter key type text collate "{collation}";
                update items set key = (array['a', 'B', 'c', 'd'])[id]""")
    s3.put(dict.fromkeys("aBcd", b""))
    app.approved(object={"store": "s3://uploads/", "key": key})
    before_removal(lambda: set_key(app, 4, "s3://uploads/a"))
    assert (app.run().status, sorted(s3.removed)) == ("verified", ["B", "c"])


def test_a_doubtful_value_is_named_without_its_signature(app, s3, uploads):
    uploads(old=2)
    set_key(app, 3, "https://cdn.example.com/k1?token=secret")
    warning = (
        "An object of row 1 stays, because 'https://cdn.example.com/k1' in public.items.key might mean it."
    )
    assert warning in app.run().detail["report"]["warnings"]
    assert s3.removed == ["k2"]
    explained = app.explain("k1")
    assert (explained.state, "cdn.example.com/k1' in public.items.key" in explained.summary) == (
        "doubtful",
        True,
    )
    assert app.project.json("retention", "reconcile", "items")["doubtful"]["sample"] == ["k1"]


def test_an_old_row_takes_its_object_by_any_address_that_is_understood(app, s3):
    app.items(old=len(CERTAIN))
    keys = [KEY.replace("2020", str(3000 + number)) for number in range(len(CERTAIN))]
    for number, value in enumerate(CERTAIN):
        set_key(app, number + 1, value.replace("2020", str(3000 + number)).replace("{endpoint}", s3.endpoint))
    s3.put({f"up/{key}": b"" for key in keys})
    assert (app.enforce(object=OBJECT, batch_size=4).status, app.ids(), s3.objects) == ("verified", [], {})
    assert app.explain(keys[6]).deletions[0].objects == [f"s3://acme/up/{keys[6]}"]


@pytest.mark.parametrize("versioned", [False, True])
@pytest.mark.parametrize(
    "value", ["a%20b", "a+b", "/a b", "a b ", "uploads/a b", "runs/2/", "runs/2", "/runs/2"]
)
def test_an_old_row_stays_where_its_bytes_would_stay_behind(app, s3, uploads, value, versioned):
    s3.versioned = versioned
    uploads(old=3)
    s3.put({"a b": b"", "runs/2/log": b""})
    set_key(app, 1, value)
    app.fails(r"1 eligible records are left \(1: .*(might mean|is a folder)")
    assert (app.ids(), sorted(s3.removed), app.claimed()) == ([1, 4], ["k2", "k3"], [])


def test_one_folder_among_many_keys_is_found(app, s3, uploads):
    uploads(old=600)
    s3.put({"runs/2/log": b""})
    set_key(app, 300, "runs/2")
    app.fails("300: 'runs/2' is a folder")
    assert app.ids() == [300, 601]


def test_a_key_that_only_looks_encoded_goes_as_it_is(app, s3, uploads):
    uploads(old=1)
    s3.put({"a%20b": b"", "a b": b""})
    set_key(app, 1, "a%20b")
    assert (app.run().status, s3.removed) == ("verified", ["a%20b"])


@pytest.mark.parametrize("kind", ["orphans", "files"])
def test_a_file_stays_however_a_row_spells_it(app, tmp_path, kind):
    root = tmp_path / "media"
    spellings = ["{n}/a%20b", "/{n}/a b", "media/{n}/a b", "{n}/", "{n}\\a b", "/var/www/media/{n}/a b"]
    spellings += [
        f"FILE://localhost{root}/{{n}}/a%20b",
        f"{root}/{{n}}/a b",
        "https://cdn.example.com/{n}/a+b",
    ]
    app.items(young=len(spellings))
    for number in range(len(spellings) + 1):
        (root / str(number)).mkdir(parents=True)
        (root / f"{number}/a b").touch()
        os.utime(root / f"{number}/a b", (9, 9))
        set_key(app, number, spellings[number - 1].format(n=number))
    if kind == "files":
        run = app.enforce(files={"store": f"file://{root}", "pattern": "**", "also_named_by": "items.key"})
    else:
        run = app.enforce(object={"store": f"file://{root}", "key": "key", "remove_orphans": True})
    assert (run.completed, (root / "0/a b").exists()) == (1, False)
    assert "'1/a%20b' in public.items.key" in app.explain("1/a b").summary


def test_an_address_that_could_lead_to_any_object_stops_the_removal_of_orphans(app, s3, uploads):
    rule = {"store": "s3://uploads/", "key": "key", "remove_orphans": True}
    uploads(old=0, young=2, object=rule)
    set_key(app, 2, "https://avatars.example.com/9f3c?token=secret")
    assert "secret" not in app.fails("addresses on avatars.example.com").message
    assert s3.removed == []
    app.enforce(object=rule | {"not_named_by": "https://avatars.example.com"})
    assert s3.removed == ["k2"]


def test_an_address_that_is_signed_anew_in_mid_run_still_protects(app, s3, uploads, monkeypatch):
    uploads(old=2, batch_size=1, workers=1)
    set_key(app, 3, "https://uploads.s3.amazonaws.com/k2?signature=1")
    s3.put({"k2": b""})
    read = object_column.ObjectColumn.catch_up
    monkeypatch.setattr(
        object_column.ObjectColumn, "catch_up", lambda column, conn, *_: column._horizon or read(column, conn)
    )
    s3.after = lambda request: (
        set_key(app, 3, "https://uploads.s3.amazonaws.com/k2?signature=2") if s3.removed else None
    )
    app.run()
    assert s3.removed == ["k1"]


def test_thousands_of_addresses_of_one_object_hide_no_other(app, s3, uploads, monkeypatch):
    monkeypatch.setattr(object_column, "PAGE", 50)
    uploads(old=3)
    app.sql("""
        insert into items select n, now(), 'https://uploads.s3.amazonaws.com/k1?v=' || n from generate_series(9, 300) n;
        insert into items values (999, now(), 'https://uploads.s3.amazonaws.com/k2?v=1')
    """)
    assert (app.run().completed, s3.removed) == (3, ["k3"])


@pytest.mark.parametrize(
    "value", ["https://acme.s3.amazonaws.com/a%00b", "https://[/", "%", "?", "/", "s3://"]
)
def test_no_value_fails_to_be_read(value):
    reading = Addresses("s3://acme/").read(value)
    assert "\x00" not in "".join([reading.address or "", *reading.rivals, *reading.paths])


@pytest.mark.parametrize(
    ("value", "name"),
    [
        *(
            ("docs/{name}", name)
            for name in ["[draft] a.pdf", " [1].pdf", "'a'.pdf", "[::1]:80/a", "#1.pdf", "?.pdf"]
        ),
        ("{url}docs/{name}", "#1.pdf"),
        ("{url}docs/{name}", "<a>"),
        ("docs/{name},docs/k9", "[draft] a.pdf"),
    ],
)
def test_a_name_that_begins_with_a_sign_does_not_keep_its_whole_folder(app, store, value, name):
    app.items(1, 1)
    app.conn.execute(
        "update items set key = case id when 1 then 'docs/k1' else %s end",
        [value.format(url=store.url, name=name)],
    )
    store.put("docs/k1", f"docs/{name}")
    run = app.enforce(object={"store": store.url, "key": "key", "remove_orphans": True}, check_store=False)
    assert (run.status, store.stored()) == ("verified", [f"docs/{name}"])


@pytest.mark.parametrize(
    "value", ["docs/,more/", '["docs/"]', "docs/?token=1", "docs/#intro", "docs/{size}.jpg"]
)
def test_a_folder_in_a_list_or_a_template_keeps_what_is_in_it(app, disk, value):
    app.items(1, 1)
    app.conn.execute("update items set key = case id when 1 then 'docs/k1' else %s end", [value])
    disk.put("docs/k1")
    assert (app.enforce(object={"store": disk.url, "key": "key"}).completed, disk.stored()) == (
        1,
        ["docs/k1"],
    )
