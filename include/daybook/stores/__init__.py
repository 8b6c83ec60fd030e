"""Where objects live. Every store passes one conformance suite."""

import re
from collections.abc import Callable, Collection
from pathlib import Path, PurePosixPath

from daybook.common.errors import Refused
from daybook.common.services import Services
from daybook.stores import registry
from daybook.stores.interface import BadKey, Entry, Failure, Store, Unavailable

__all__ = [
    "BadKey",
    "Entry",
    "Failure",
    "Refused",
    "Store",
    "Unavailable",
    "open_store",
    "overlap",
    "real_url",
    "store_url",
]


def store_url(typed: str) -> str:
    """The address in one spelling, ending in a slash so that `logs` never covers `logs-archive`."""
    scheme, _, rest = typed.partition("://")
    scheme = scheme.lower()
    if scheme != "file" and re.match(r"[A-Za-z0-9][\w.-]*(/|$)", rest) and registry.is_known(scheme):
        return f"{scheme}://{rest.removesuffix('/')}/"
    if scheme == "file" and rest.startswith("/"):
        path = PurePosixPath("/" + rest.lstrip("/"))
        if ".." in path.parts or len(path.parts) == 1:
            raise ValueError("name the directory itself: not the root, and with no ..")
        return f"file://{path}/"
    others = "".join(f" or {name}://bucket/prefix/" for name in registry.plug_in_schemes())
    raise ValueError(
        f'"{typed}" is not a store. Write s3://bucket/prefix/ or file:///absolute/directory{others}'
    )


def real_url(url: str) -> str:
    """One name for a directory that is reached through a link."""
    return f"file://{Path(url.removeprefix('file://')).resolve()}/" if url.startswith("file://") else url


def overlap(first: str, second: str) -> bool:
    first, second = real_url(first), real_url(second)
    return first.startswith(second) or second.startswith(first)


def open_store(
    url: str,
    connection: str | None,
    services: Services,
    before_call: Callable[[], None] = lambda: None,
    addresses: Collection[str] = (),
) -> Store:
    """`before_call` runs before each request, and may raise to prevent it. Rows may hold `addresses`."""
    return registry.store_class(url.partition("://")[0])(url, connection, services, before_call, addresses)
