"""How an attempt that does not get through is recorded, and what its caller is told."""

from typing import NoReturn

import psycopg

from daybook.common.errors import DaybookError, NeedsPerson, Refused
from daybook.ledger.database import described
from daybook.ledger.runs import Run
from daybook.ledger.states import RunReason, RunStatus
from daybook.retention.stopping import Stopped

_STOPS: dict[RunReason, tuple[type[DaybookError], str]] = {
    "stopped": (DaybookError, "it was told to stop. Run again to resume."),
    "cancelled": (NeedsPerson, "a person cancelled it. Run again to resume."),
    "revoked": (NeedsPerson, "its approval was revoked."),
    "superseded": (
        NeedsPerson,
        "its rule was edited or removed. The new version needs a report and an approval.",
    ),
    "deadline": (
        NeedsPerson,
        "counting took longer than the policy's deadline. Add any index that `daybook apply` names, "
        "or raise the deadline.",
    ),
}


class RunFailed(DaybookError):
    """The run failed or stopped early, and the ledger says so."""

    def __init__(self, message: str, run: Run) -> None:
        super().__init__(message)
        self.run = run


class RunRefused(RunFailed, Refused):
    pass


class RunNeedsPerson(RunFailed, NeedsPerson):
    pass


class Ending(Exception):
    """Ends the attempt, leaving the run with this status and reason."""

    def __init__(self, status: RunStatus, reason: RunReason, error: Exception) -> None:
        self.status, self.reason, self.error = status, reason, error

    def message(self, run: Run) -> str:
        return described(self.error).removeprefix(f'policy "{run.name}": ')

    def raise_for(self, run: Run) -> NoReturn:
        if not isinstance(self.error, DaybookError | psycopg.Error):
            raise self.error
        kind = RunNeedsPerson if isinstance(self.error, Refused | NeedsPerson) else RunFailed
        if isinstance(self.error, Refused) and not run.attempted:
            kind = RunRefused
        raise kind(f'policy "{run.name}": {self.message(run)}', run) from None


def ending_for(error: Exception, run: Run) -> Ending:
    if isinstance(error, Ending):
        return error
    if not isinstance(error, Stopped):
        return Ending("failed", "refused" if isinstance(error, Refused) else "error", error)
    kind, why = _STOPS[error.reason]
    # A deadline that ends the deleting is no error. One that ends a count would end it every day.
    status: RunStatus = "failed" if error.reason == "deadline" else "partial"
    return Ending(status, error.reason, kind(f"run {run.id} stopped after {run.completed:,} records: {why}"))
