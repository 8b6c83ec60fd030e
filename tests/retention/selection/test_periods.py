"""Each row's own period, and tenants."""

import csv
import io
from datetime import datetime

import pytest

from daybook.api.evidence import EvidenceFilter

PERIOD = "(select period from teams where teams.id = items.team)"


@pytest.fixture
def teams(app):
    """Each team has a row from noon of each of the 40 days before the run's, with ids 101 to 140 and so on."""

    def make(*periods, kind="timestamptz"):
        app.sql(f"""
            create table teams (id int primary key, period interval);
            create table items (id int primary key, team int, created_at {kind});
            insert into items select team * 100 + n, team, timestamp '2026-08-12 12:00' - n * interval '1 day'
            from generate_series(1, {len(periods)}) team, generate_series(1, 40) n
        """)
        for team, period in enumerate(periods, 1):
            app.conn.execute("insert into teams values (%s, %s::interval)", [team, period])

    return make


def kept(app):
    return app.value(
        "select array(select count(items) from teams left join items on team = teams.id group by teams.id order by teams.id)"
    )


@pytest.mark.parametrize(
    ("floor", "days_kept"),
    [({}, [10, 31, 1, 2, 40, 40, 40, 40]), ({"at_least": "3 days"}, [10, 31, 3, 3, 40, 3, 3, 40])],
)
def test_each_row_goes_by_its_own_period(app, teams, floor, days_kept):
    teams("10 days", "1 month", "1 day", "36 hours", None, "0", "-1 day", "2147483647 days")
    assert app.enforce(keep={"sql": PERIOD, **floor}).status == "verified"
    assert kept(app) == days_kept


@pytest.mark.parametrize(("kind", "days_kept"), [("timestamp", 10), ("date", 11)])
def test_a_local_age_is_compared_in_its_own_zone(app, teams, kind, days_kept):
    teams("10 days", kind=kind)
    assert app.enforce(keep={"sql": PERIOD}, age_timezone="America/New_York").status == "verified"
    assert kept(app) == [days_kept]


def test_the_report_the_evidence_and_the_export_go_by_tenant(app, teams):
    teams("38 days", "39 days", None, "100 years")
    app.sql("create table notes (item int references items on delete cascade, id int primary key)")
    app.sql("insert into notes values (140, 1), (240, 2)")
    app.policy(keep={"sql": PERIOD}, tenant="team", cascade="notes")
    assert app.counts() == {"eligible": 3, "within_period": 117, "no_period": 40}
    assert app.report()["tenants"] == {"1": 2, "2": 1}
    app.enforce()

    found = [app.explain(140).deletions[0], app.explain(2, table="notes").deletions[0]]
    assert [(each.tenant, each.cutoff) for each in found] == [
        ("1", datetime.fromisoformat("2026-07-05T00:00Z")),
        ("2", datetime.fromisoformat("2026-07-04T00:00Z")),
    ]
    assert "kept for good" in app.explain(340).summary
    assert app.explain(440).survivors[0].cutoff.year < 1940

    file = io.BytesIO()
    app.context.evidence.export(file, "2.csv", "csv", EvidenceFilter(tenant="2"), "auditor")
    lines = csv.DictReader(file.getvalue().decode().splitlines(keepends=True))
    assert sorted((line["key"], line["tenant"], line["cutoff"]) for line in lines) == [
        ("2", "2", "2026-07-04T00:00:00Z"),
        ("240", "2", "2026-07-04T00:00:00Z"),
    ]


def test_a_period_that_grows_after_the_report_wins(app, teams):
    teams("10 days")
    app.approved(keep={"sql": PERIOD})
    app.run(steps=["report"])
    app.sql("update teams set period = '20 days'")
    assert app.run(steps=["delete", "verify"]).status == "verified"
    assert kept(app) == [20]


@pytest.mark.parametrize("spared_by", ["where", "hold"])
def test_a_period_is_not_worked_out_for_a_row_that_stays_anyway(app, teams, spared_by):
    teams("38 days", "38 days")
    failing_for_team_2 = {"sql": f"{PERIOD} / (2 - team)"}
    app.policy(keep=failing_for_team_2, **({"where": "team = 1"} if spared_by == "where" else {}))
    if spared_by == "hold":
        app.context.apply()
        app.hold(where="team = 2")
    assert (app.enforce().status, kept(app)) == ("verified", [38, 40])


def test_verification_checks_each_record_against_its_own_cutoff(app, teams):
    teams("10 days")
    app.approved(keep={"sql": PERIOD})
    app.run(steps=["report", "delete"])
    app.sql("alter table daybook.evidence disable trigger append_only")
    app.sql("update daybook.evidence set cutoffs[1] = '2026-01-01'")
    app.fails("at or past the cutoff", steps=["verify"])
