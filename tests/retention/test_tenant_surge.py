"""With `tenant`, one tenant's surge stops only that tenant."""

from datetime import timedelta

import pytest

from daybook.common.errors import Refused
from daybook.retention.report import tallies
from tests.retention.test_schedules import OFTEN, approve_at, at
from tests.retention.test_surge import day

FLOOR = 100


@pytest.fixture
def add(app, monkeypatch):
    """Adds rows, by tenant, that become eligible on a day of August, or at a tick of OFTEN."""
    for module in ("policy.surge", "report.tallies"):
        monkeypatch.setattr(f"daybook.retention.{module}.ALWAYS_ALLOWED", FLOOR)
    app.sql("""
        create table items (id bigserial primary key, created_at timestamptz, team text, key text generated always as ('k' || id::text) stored);
        create index on items (created_at); create index on items (key)
    """)

    def rows(due, **teams):
        age = (
            f"date '{day(due)}' - 31"
            if isinstance(due, int)
            else f"timestamptz '{due}' - interval '11 minutes'"
        )
        for team, count in teams.items():
            app.sql(
                f"insert into items (created_at, team) select {age}, nullif('{team}', 'none') from generate_series(1, {count})"
            )

    return rows


def usual_days(app, add, **rule):
    """The whole run's limit is 1,100, and those of the tenants are 1,000 and 100."""
    add(12, big=100, small=10)
    app.enforce(tenant="team", **rule)
    for due in (13, 14):
        add(due, big=100, small=10)
        app.run(day=day(due))


def left(app):
    return {
        row["team"]: row["count"] for row in app.conn.execute("select team, count(*) from items group by 1")
    }


def release(app, run, *tenants):
    return app.context.retention.release_brake("items", run.id, "approver", tenants=tenants)


def surges(app):
    return [alert.problem for alert in app.context.alerts() if alert.code == "surge"]


def test_one_tenant_is_left_out_until_it_is_released_and_the_others_go_on(app, add):
    usual_days(app, add)
    add(15, big=900, small=5000)
    run = app.fails('tenant "small" would lose 5,000 records, and at most 100 were', day=day(15))
    assert (run.status, run.reason, run.completed, left(app)) == (
        "failed",
        "tenant_surge",
        900,
        {"small": 5000},
    )
    assert [check["name"] for check in run.detail["verification"] if not check["passed"]] == [
        "no tenant is stopped"
    ]
    assert run.oldest_remaining.date() == day(15) - timedelta(days=31)

    add(16, big=100)
    for step in ("report", "delete"):
        app.run(day=day(16), steps=[step])
    later = app.fails('tenant "small"', day=day(16), steps=["verify"])
    assert (later.completed, app.context.policies.obstacle("items")) == (100, None)
    assert 'tenant "small"' in surges(app)[0]

    assert release(app, later).summary == f'Run {later.id} may delete 5,000 records of tenant "small".'
    assert surges(app) == []
    add(17, big=900, small=10)
    assert (app.run(day=day(17)).status, left(app)) == ("verified", {})
    add(18, small=5000)
    app.fails('tenant "small"', day=day(18))


def test_the_command_names_the_tenants_and_releases_one_or_all(app, add):
    app.approved(tenant="team")
    add(12, a=10_001, none=10_002, c=3)
    done = app.project.run("retention", "run", "--day", day(12), expect=1)
    assert "the empty tenant would lose 10,002 records" in done.stderr
    assert "failed (tenant_surge): 3 deleted" in done.stdout
    approve = ["retention", "approve", "items", "--run", 1]
    assert 'not tenant "c"' in app.project.run(*approve, "--tenant", "c", expect=2).stderr
    assert "with --run" in app.project.run(*approve[:3], "--tenant", "a", expect=2).stderr
    assert app.project.json(*approve, "--tenant", "a")["records"] == 10_001
    status = app.project.run("status", expect=1).stdout
    assert ("the empty tenant" in status, 'tenant "a"' in status) == (True, False)
    app.project.run("retention", "run", "--day", day(12), expect=1)
    assert left(app) == {None: 10_002}
    app.project.run(*approve)
    assert "verified: 20,006 deleted" in app.project.run("retention", "run", "--day", day(12)).stdout


def test_many_small_surges_stop_the_whole_run_and_one_release_covers_it(app, add):
    usual_days(app, add)
    add(15, small=500, **{f"team{number}": 90 for number in range(20)})
    run = app.fails('delete 2,300 records, or 1,800 without tenant "small", and at most 1,100', day=day(15))
    assert (run.reason, run.completed) == ("surge", 0)
    with pytest.raises(Refused, match="as a whole"):
        release(app, run, "small")
    release(app, run)
    assert app.run(day=day(15)).completed == 2300


def test_a_release_is_for_its_figure_and_for_its_tenant(app, add):
    usual_days(app, add)
    add(15, small=5000)
    release(app, app.fails("small", day=day(15)))
    add(15, small=1)
    release(app, app.fails("would lose 5,001 records, and at most 5,000", day=day(15)))
    app.sql("update items set team = 'team' || id % 100")
    assert app.fails("at most 1,100", day=day(15)).completed == 0


def test_revoking_and_approving_releases_no_tenant(app, add):
    usual_days(app, add)
    add(15, small=500)
    app.fails("small", day=day(15))
    app.context.retention.revoke("items", "tester")
    app.run(day=day(16))
    assert "does not release it" in app.context.retention.approve("items", "approver").summary
    app.fails("small", day=day(16))


def test_a_mended_tenant_still_has_the_backlog_that_was_approved(app, add):
    add(1, a=3000)
    app.sql("update items set created_at = '2000-01-01'")
    app.approved(tenant="team")
    add(12, a=3000, b=1)
    app.fails('tenant "a" would lose 6,000')
    app.sql("delete from items where id > 3000")
    assert app.run(day=day(13)).completed == 3000
    assert surges(app) == []


@pytest.mark.parametrize(
    "rule", [{}, {"tombstone": {"team": None}}, {"object": {"store": "s3://b", "key": "key"}}]
)
def test_no_batch_takes_a_tenant_past_its_limit_when_the_data_changes_after_the_report(app, add, s3, rule):
    s3.put({f"k{n}": b"" for n in range(1, 1000)})
    usual_days(app, add, batch_size=30, **rule)
    add(15, big=50)
    app.run(day=day(15), steps=["report"])
    add(15, small=400, big=50)
    run = app.fails('tenant "small"', day=day(15), steps=["delete", "verify"])
    staying = left(app)
    assert ("big" in staying, 400 - FLOOR <= staying["small"] < 400) == (False, True)
    assert run.completed == 500 - staying["small"]
    if "object" in rule:
        assert (len(s3.objects), app.claimed()) == (999 - 330 - run.completed, [])
    release(app, run)
    assert app.run(day=day(15)).completed == 500


def test_a_tenant_that_the_report_is_too_short_to_list_is_held_to_its_limit(app, add, monkeypatch):
    monkeypatch.setattr(tallies, "TENANTS_LISTED", 1)
    usual_days(app, add, batch_size=30, workers=1)
    app.run(day=day(15), steps=["report"])
    add(15, new=150, big=500)
    run = app.fails('tenant "new"', day=day(15), steps=["delete", "verify"])
    assert left(app) == {"new": 60}
    assert 'tenant "new"' in surges(app)[0]
    release(app, run)
    app.run(day=day(15))
    assert left(app) == {}


def test_a_run_that_died_has_still_used_up_a_release(app, add):
    usual_days(app, add)
    add(15, small=5000)
    release(app, app.fails("small", day=day(15)))
    app.run(day=day(15), steps=["report", "delete"])
    app.sql(
        "update daybook.runs set detail = detail - '{swept,tenants_deleted,tenants_tallied}'::text[] where status = 'running'"
    )
    add(16, small=4000)
    app.fails("would lose 4,000", day=day(16))


def test_a_tenants_ticks_share_one_margin_and_its_release_uses_up_nobody_elses(app, add):
    add(at(9), big=10)
    approve_at(app, at(9), tenant="team", **OFTEN)
    add(at(10), small=60)
    app.run(day=at(10))
    add(at(11), small=5000, big=10)
    release(app, app.fails("would lose 5,000 records, and at most 40 were", day=at(11)))
    assert app.run(day=at(11)).completed == 5010
    add(at(12), big=10)
    assert app.run(day=at(12)).status == "verified"


def test_a_run_that_resumes_after_a_released_tenant_has_gone_is_not_braked_for_it(app, add):
    usual_days(app, add)
    add(15, small=5000)
    release(app, app.fails("small", day=day(15)))
    app.run(day=day(15), steps=["report", "delete"])
    add(15, big=5)
    assert app.run(day=day(15)).completed == 5005
    add(15, **{f"team{number}": 90 for number in range(20)})
    app.fails("at most 6,105", day=day(15))


def test_a_stopped_tenants_claim_is_finished_since_its_objects_may_be_gone(app, add, s3):
    s3.put({f"k{n}": b"" for n in range(1, 1000)})
    usual_days(app, add, object={"store": "s3://b", "key": "key"})
    add(15, small=5)
    app.run(day=day(15), steps=["report"])
    app.sql("""
        insert into daybook.claims (run_id, kind, items)
        select (select max(id) from daybook.runs), 'rows', jsonb_object_agg(id, array[key]) from items
    """)
    del s3.objects["k331"]
    add(15, small=400)
    run = app.fails('tenant "small"', day=day(15))
    assert (run.reason, left(app), app.claimed()) == ("tenant_surge", {"small": 400}, [])
