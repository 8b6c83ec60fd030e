"""What every Daybook task does around its work: identify itself, stop when asked, link, and count."""

import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

import psycopg
from airflow.sdk import BaseOperator, BaseOperatorLink
from airflow.sdk import Context as TaskContext
from airflow.sdk.configuration import conf

from daybook.airflow import metrics
from daybook.airflow.connections import open_daybook
from daybook.api import Daybook, Origin, Trigger, described
from daybook.common.errors import Busy, DaybookError
from daybook.common.naming import DEFAULT_NAME
from daybook.common.text import instant

if TYPE_CHECKING:
    from airflow.sdk.types import OutletEventAccessorsProtocol

# Most leases are held for moments, and starting a task again costs seconds.
LEASE_PATIENCE_SECONDS = 10

_TRIGGERS: dict[str, Trigger] = {"scheduled": "scheduled", "backfill": "backfill"}


@dataclass(frozen=True)
class Call:
    """One try of a task, in Daybook's terms."""

    daybook: Daybook
    origin: Origin
    tick: datetime
    params: dict[str, Any]
    stop: threading.Event
    outlet_events: OutletEventAccessorsProtocol


class LedgerLink(BaseOperatorLink):
    name = "Daybook"

    def get_link(self, operator: BaseOperator, *, ti_key: object) -> str:
        assert isinstance(operator, DaybookTask)
        pages = conf.get("api", "base_url", fallback="").rstrip("/") + "/daybook/"
        if operator.name not in (None, DEFAULT_NAME):
            pages += f"db/{operator.name}/"
        return f"{pages}runs/{operator.ledger_run}" if operator.ledger_run else pages


class DaybookTask(BaseOperator):
    """An operator, because clear and mark-failed reach a task only through `on_kill`."""

    operator_extra_links = (LedgerLink(),)
    template_fields: Sequence[str] = ("ledger_run",)

    def __init__(
        self,
        *,
        config: str | PathLike[str] | None = None,
        name: str | None = None,
        ledger_run: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.config, self.name = None if config is None else fspath(config), name
        self.ledger_run = ledger_run
        self._stop: threading.Event | None = None

    @abstractmethod
    def work(self, call: Call) -> object:
        """The result goes to XCom, so it holds names and run ids only."""

    def execute(self, context: TaskContext) -> object:
        self._stop = stop = threading.Event()
        dag_run, task = context["dag_run"], context["ti"]
        # A manual run may have no logical date.
        tick = dag_run.logical_date or dag_run.run_after
        trigger = _TRIGGERS.get(dag_run.run_type, "manual")
        origin = Origin(trigger, dag_run.triggering_user_name, dag_run.run_id, task.try_number)
        self.log.info(
            f"{self._identity()} run={dag_run.run_id} try={task.try_number} trigger={trigger} "
            f"tick={instant(tick)} started={instant(datetime.now(UTC))}"
        )
        daybook = open_daybook(path=self.config, name=self.name)
        self.name = daybook.database.name
        # Airflow stores the link only when the task ends, and it is wanted most before then.
        link = LedgerLink()
        task.xcom_push(link.xcom_key, link.get_link(self, ti_key=task))

        # Airflow can be set to ignore a run's conf, which would drop its report_only.
        params = dict(context["params"]) | (dag_run.conf or {})
        call = Call(daybook, origin, tick, params, stop, context["outlet_events"])
        # A DAG's last task sends the metrics, and so does one whose failure keeps it from running.
        sends_metrics = True
        try:
            with explained(daybook):
                result = _when_free(lambda: self.work(call), stop)
            sends_metrics = self._is_last()
        finally:
            if sends_metrics and not stop.is_set():
                metrics.send(call.daybook)
        if stop.is_set():
            raise DaybookError(
                "The task was told to stop. Its next try carries on from the last durable step."
            )
        return result

    def on_kill(self) -> None:
        if self._stop:
            self._stop.set()

    def _identity(self) -> str:
        return self.task_id

    def _is_last(self) -> bool:
        return not self.downstream_task_ids


@contextmanager
def explained(daybook: Daybook) -> Iterator[None]:
    """Errors as a task's log should have them."""
    try:
        yield
    except psycopg.Error as error:
        # The server's detail quotes rows, which do not belong in a task log.
        raise DaybookError(described(error)) from None
    except DaybookError as error:
        error.args = (daybook.addressed(str(error)),)
        raise


def _when_free[T](work: Callable[[], T], stop: threading.Event) -> T:
    give_up = time.monotonic() + LEASE_PATIENCE_SECONDS
    while True:
        try:
            return work()
        except Busy:
            if time.monotonic() > give_up or stop.wait(0.5):
                raise
