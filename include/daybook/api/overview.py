"""What needs a person, over several databases. One that cannot be read hides no other."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import psycopg

from daybook.api import Alert, Daybook, described
from daybook.common.errors import DaybookError, Refused
from daybook.common.naming import addressed
from daybook.config.folder import ConfigFiles

DATABASES_AT_ONCE = 8


@dataclass(frozen=True)
class Health:
    name: str
    alerts: list[Alert] = field(default_factory=list)
    error: str | None = None
    """What is wrong with its file, or why its ledger cannot be read."""

    @property
    def is_ok(self) -> bool:
        return not (self.alerts or self.error)


def survey(files: ConfigFiles, names: Iterable[str], open_named: Callable[[str], Daybook]) -> list[Health]:
    def health(name: str) -> Health:
        try:
            if problem := files.pick(name).problem():
                raise Refused(problem)
            return Health(name, open_named(name).alerts())
        except DaybookError as problem:
            return Health(name, error=addressed(str(problem), files.in_advice(name)))
        except psycopg.Error as error:
            return Health(name, error=described(error))
        except Exception as error:
            # Such as a secrets backend's, whose text may quote a secret.
            return Health(
                name,
                error=f"{type(error).__name__}. `daybook --name {name} status` says more.",
            )

    with ThreadPoolExecutor(DATABASES_AT_ONCE) as pool:
        found = list(pool.map(health, names))
    strays = files.set_aside()

    def with_strays(each: Health) -> Health:
        errors = [each.error, *(file.problem() for file in strays if file.name == each.name)]
        return replace(each, error="\n".join(filter(None, errors)) or None)

    return [with_strays(each) for each in found]
