"""The application API. The DAGs, the command and the pages all go through one `Daybook` object."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

from daybook.common.errors import Refused
from daybook.common.naming import addressed
from daybook.common.services import Services
from daybook.ledger import database_identity, runs
from daybook.ledger.alerts import Alert, ledger_alerts
from daybook.ledger.database import Connection, Database, cause, described, now
from daybook.ledger.runs import Fold, Origin, Run, RunAttempt
from daybook.ledger.states import Job, Step, Trigger
from daybook.ledger.upgrade import NotSetUp, require_schema

# Each part is imported when it is first used, so that a command starts quickly.
if TYPE_CHECKING:
    from datetime import date, datetime, timedelta

    from daybook.api.apply import CheckedPolicy
    from daybook.api.deliveries import Deliveries
    from daybook.api.endpoints import Endpoints
    from daybook.api.erasures import Erasures
    from daybook.api.events import Events
    from daybook.api.evidence import Evidence
    from daybook.api.plan import FilePlan
    from daybook.api.policies import Policies
    from daybook.api.records import Records
    from daybook.api.reminders import Reminders
    from daybook.api.retention import Retention
    from daybook.api.starter.suggestions import Suggestion
    from daybook.config import Config
    from daybook.config.file import ConfigFile

__all__ = [
    "Alert",
    "Database",
    "Daybook",
    "NotSetUp",
    "Origin",
    "Run",
    "RunAttempt",
    "Step",
    "Trigger",
    "cause",
    "described",
]


@dataclass(frozen=True)
class Daybook:
    """One configuration on one database. It keeps no connection, so threads may share it."""

    source: Config | ConfigFile
    """A file is read when it is first needed, so a broken one keeps nobody from a hold or a revocation."""
    database: Database
    services: Services
    name_in_advice: str | None = None
    """What a command needs after --name to reach this database."""
    _connection: Connection | None = field(default=None, repr=False)

    @cached_property
    def config(self) -> Config:
        from daybook.config import Config

        return self.source if isinstance(self.source, Config) else self.source.read()

    @cached_property
    def file_problem(self) -> str | None:
        """Why `config` cannot be read."""
        try:
            _ = self.config
        except Refused as problem:
            return str(problem)
        return None

    @property
    def readable_config(self) -> Config:
        """For what must go on while the file is broken. It then has neither job."""
        from daybook.config import Config

        return Config() if self.file_problem else self.config

    @property
    def retention(self) -> Retention:
        from daybook.api.retention import Retention

        return Retention(self)

    @property
    def policies(self) -> Policies:
        from daybook.api.policies import Policies

        return Policies(self)

    @property
    def records(self) -> Records:
        from daybook.api.records import Records

        return Records(self)

    @property
    def evidence(self) -> Evidence:
        from daybook.api.evidence import Evidence

        return Evidence(self)

    @property
    def erasures(self) -> Erasures:
        from daybook.api.erasures import Erasures

        return Erasures(self)

    @property
    def reminders(self) -> Reminders:
        from daybook.api.reminders import Reminders

        return Reminders(self)

    @property
    def events(self) -> Events:
        from daybook.api.events import Events

        return Events(self)

    @property
    def deliveries(self) -> Deliveries:
        from daybook.api.deliveries import Deliveries

        return Deliveries(self)

    @property
    def endpoints(self) -> Endpoints:
        from daybook.api.endpoints import Endpoints

        return Endpoints(self)

    @contextmanager
    def ledger(self) -> Iterator[Connection]:
        """For the API's own parts: a connection to a ledger that is set up."""
        if self._connection:
            yield self._connection
            return
        with self.database.connect() as conn:
            require_schema(conn)
            yield conn

    @contextmanager
    def connected(self) -> Iterator[Self]:
        """The same API on one connection, for several calls in a row from one thread."""
        if self._connection:
            yield self
            return
        with self.ledger() as conn:
            yield replace(self, _connection=conn)

    def source_expiries(self) -> dict[str, timedelta]:
        """For the API's own parts. A broken file gives none, so that it keeps nobody from the deliveries."""
        try:
            sources = self.config.reminders.sources if self.config.reminders else {}
        except Refused:
            return {}
        return {name: source.expires_after for name, source in sources.items() if source.expires_after}

    def now(self) -> datetime:
        with self.ledger() as conn:
            return now(conn)

    def is_unconfirmed_copy(self) -> bool:
        with self.ledger() as conn:
            return not database_identity.is_confirmed(conn)

    def confirm_database(self, user: str) -> bool:
        """False where it was the ledger's own already."""
        with self.ledger() as conn:
            return database_identity.confirm(conn, user)

    def suggest_policies(self) -> tuple[list[Suggestion], list[str]]:
        """For a first file: likely policies, and the other tables that have a time in them."""
        from daybook.api.starter.suggestions import suggest

        with self.database.connect() as conn:
            return suggest(conn)

    def plan(self) -> FilePlan:
        from daybook.api.plan import plan

        return plan(self)

    def apply(self) -> list[CheckedPolicy]:
        from daybook.api.apply import apply

        return apply(self)

    def take_over_ledger(self) -> None:
        """For a file that has been given a new name."""
        from daybook.api.renaming import take_over_ledger

        take_over_ledger(self)

    def forget_database(self, name: str) -> list[str]:
        """One that shared a store, and is gone. Returns those stores."""
        from daybook.api.renaming import forget_database

        return forget_database(self, name)

    def addressed(self, advice: str) -> str:
        return addressed(advice, self.name_in_advice)

    def alerts(self) -> list[Alert]:
        """What needs a person, over both jobs."""
        with self.connected() as daybook, daybook.ledger() as conn:
            reminders = daybook.reminders.alerts() if self.readable_config.reminders else []
            mend = "Mend the file. Until then no new run starts, and not every alert can be worked out."
            broken = (
                [Alert("broken_file", "daybook.yaml", self.file_problem, mend)] if self.file_problem else []
            )
            found = [*broken, *ledger_alerts(conn), *daybook.retention.alerts(), *reminders]
        return [
            replace(alert, problem=self.addressed(alert.problem), action=self.addressed(alert.action))
            for alert in found
        ]

    def figures(self) -> dict[str, float]:
        from daybook.api.metrics import figures

        return figures(self)

    def run(self, run_id: int) -> tuple[Run, list[RunAttempt]]:
        with self.ledger() as conn:
            return runs.get_run(conn, run_id), runs.list_attempts(conn, run_id)

    def runs(
        self,
        job: Job,
        name: str | None = None,
        before: int | None = None,
        limit: int = 20,
        day: date | None = None,
    ) -> list[Run]:
        """Newest first. `before` is a run id, for paging.

        Unless one day is asked for, the last of a day's ticks that ended alike stands for them all.
        """
        with self.ledger() as conn:
            return runs.list_runs(conn, job, name, before, limit, day, folded=day is None)

    def folded_into(self, listed: Sequence[Run]) -> dict[int, Fold]:
        with self.ledger() as conn:
            return runs.folded_into(conn, listed)
