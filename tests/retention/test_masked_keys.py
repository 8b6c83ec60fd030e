import re
from datetime import date

import pytest

from daybook.retention.purge import locking, steps
from tests.retention.conftest import DAY

SESSIONS = """
    create table items (token text primary key, created_at timestamptz, key text, owner text);
    create index on items (created_at);
    insert into items select 'secret-' || n, timestamptz '2026-06-01Z' + n * interval '1 hour', 'k' || n, 'secret-owner-' || n % 2
    from generate_series(1, 9) n;
"""


def ledger_text(app):
    tables = app.value(
        "select array_agg(oid::regclass::text) from pg_class where relnamespace = 'daybook'::regnamespace and relkind = 'r'"
    )
    return " ".join(
        app.value(f"select coalesce(string_agg(each_row::text, ' '), '') from {table} each_row")
        for table in tables
    )


def secrets_in(text):
    return sorted(set(re.findall(r"secret-[\w-]+", text)))


@pytest.mark.parametrize(
    "rule",
    [
        {},
        {"tombstone": {"key": None}},
        {"keep_last": {"count": 1, "per": "owner"}},
        {"object": {"store": "s3://uploads/", "key": "key"}},
        {"delete_with": "parts"},
        {"identity": ["owner", "token", "created_at"]},
    ],
    ids=lambda rule: "+".join(rule) or "rows",
)
def test_the_ledger_never_keeps_a_text_key_and_explain_still_answers(app, s3, monkeypatch, rule):
    app.sql(SESSIONS)
    app.sql("""
        create function keep_3() returns trigger language plpgsql as $$ begin raise exception 'not this one'; end $$;
        create trigger keep_3 before delete or update on items for each row when (old.key = 'k3') execute function keep_3()
    """)
    if "delete_with" in rule:
        monkeypatch.setattr(locking, "MOST_BELOW", 0)
        monkeypatch.setattr(locking, "MOST_BELOW_EACH", 1)
        monkeypatch.setattr(steps, "ROWS_A_STEP", 2)
        app.sql("""
            create table parts (name text primary key, item text references items);
            insert into parts select token || '-' || n, token from items, generate_series(1, 3) n where key <> 'k3'
        """)
    s3.put({f"k{n}": b"" for n in range(1, 10)})
    app.approved(batch_size=2, workers=1, **rule)
    key = "secret-owner-0,secret-2" if "identity" in rule else "secret-2"
    hold = app.hold(key)
    app.fails(r"eligible records are left \(digest:\w{24}: not this one")
    app.context.records.release("items", "counsel", hold_id=hold.id)
    app.sql("drop trigger keep_3 on items")
    assert app.run(day=date(2026, 8, 13)).status == "verified"
    assert secrets_in(ledger_text(app)) == []
    (deletion,) = app.explain(key).deletions
    assert (deletion.run, app.explain(key + "0").state) == (2, "unknown")


def test_a_digest_from_a_report_leads_to_its_row_before_and_after_it_goes(app):
    app.sql(SESSIONS)
    app.policy()
    digest = app.report()["reasons"]["eligible"]["sample"][0]
    assert app.value(f"select token from items where daybook.digest_of(token) = '{digest}'") == "secret-1"
    assert (app.explain(digest).state, secrets_in(str(app.explain(digest)))) == ("eligible", [])
    app.enforce()
    assert app.explain(digest).state == "deleted"


def test_plain_keeps_the_keys_and_is_a_new_version(app):
    app.sql(SESSIONS)
    app.approved(evidence={"keys": "digest"})
    app.policy()
    assert app.run(report_only=True).version == 1
    run = app.enforce(evidence={"keys": " Plain "})
    assert (run.version, run.detail["report"]["reasons"]["eligible"]["sample"][0]) == (2, "secret-1")
    assert (len(secrets_in(ledger_text(app))), app.explain("secret-9").deletions[0].key) == (9, "secret-9")
    assert "evidence:\n  keys: plain" in app.explain("secret-9").deletions[0].rule


def test_keys_of_integers_uuids_and_times_stay_as_they_are(app):
    app.sql("create table items (id int, day date, u uuid, created_at timestamptz, primary key (id, day, u))")
    app.sql(f"insert into items values (1, '{DAY}', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '2026-01-01Z')")
    app.enforce()
    assert app.value("select text_keys from daybook.evidence") == [
        '["1","2026-08-12","a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"]'
    ]


def test_plan_masks_keys_where_there_is_no_ledger_yet(app):
    app.sql(SESSIONS + "drop schema daybook cascade")
    app.policy()
    assert set(app.context.plan().policies[0].report["reasons"]["eligible"]["sample"]) == {"(masked)"}


def test_a_closed_request_keeps_only_a_digest(app):
    app.sql(SESSIONS)
    app.policy(on_request=True, age=None, keep=None)
    app.context.apply()
    app.sql(
        "select daybook.erase('items', token) from items where key < 'k4'; select daybook.withdraw_erasure('items', 'secret-1')"
    )
    app.sql("delete from items where key = 'k2'")
    app.approved(day=None)
    assert (app.run(day=None).completed, secrets_in(ledger_text(app))) == (1, [])
    assert app.value("select daybook.erase('items', 'secret-3')") == 3


def test_a_family_that_went_in_steps_comes_back_under_digested_keys(app, tmp_path, monkeypatch):
    monkeypatch.setattr(locking, "MOST_BELOW", 0)
    monkeypatch.setattr(locking, "MOST_BELOW_EACH", 1)
    monkeypatch.setattr(steps, "ARCHIVED_ROWS_A_STEP", 2)
    app.sql(SESSIONS)
    app.sql("""
        create table parts (id serial primary key, item text references items);
        insert into parts (item) select token from items, generate_series(1, 3) where key < 'k3'
    """)
    run = app.enforce(delete_with="parts", archive={"store": f"file://{tmp_path}"})
    assert app.context.records.restore("items", "support", key="secret-1").rows.total() == 4
    assert app.context.records.restore("items", "support", run.id).rows.total() == 11
    app.context.records.release("items", "support", restored_from=run.id)
    assert (len(app.ids("parts")), secrets_in(ledger_text(app))) == (6, [])
