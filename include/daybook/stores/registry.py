"""The kinds of store, by their addresses' scheme: those built in, and those of the group daybook.stores."""

from pkgutil import resolve_name

from daybook.common.errors import Refused
from daybook.common.plug_ins import load_plug_in, plug_in_names
from daybook.stores.interface import Store

GROUP = "daybook.stores"
_BUILT_IN = {"s3": "daybook.stores.s3:S3Store", "file": "daybook.stores.directory:DirectoryStore"}


def is_known(scheme: str) -> bool:
    return scheme in _BUILT_IN or scheme in plug_in_schemes()


def plug_in_schemes() -> list[str]:
    return plug_in_names(GROUP)


def store_class(scheme: str) -> type[Store]:
    """Loaded when a store is opened, so that a broken plug-in stops only the policies that use it."""
    if scheme in _BUILT_IN:
        built_in: type[Store] = resolve_name(_BUILT_IN[scheme])
        return built_in
    try:
        loaded = load_plug_in(GROUP, scheme, Store)  # type: ignore[type-abstract]
    except ValueError as problem:
        raise Refused(f"{problem}.") from None
    if loaded is None:
        raise Refused(f"Daybook has no kind of store for {scheme}://. Install its package.")
    if missing := sorted(loaded.__abstractmethods__):
        raise Refused(f'the plug-in "{scheme}" lacks these methods of {GROUP}.Store: {", ".join(missing)}.')
    return loaded
