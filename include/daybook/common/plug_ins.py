"""Classes that other packages offer through an entry-point group."""

from typing import Any


def plug_in_names(group: str) -> list[str]:
    return sorted(_entries(group).names)


def load_plug_in[T](group: str, name: str, base: type[T]) -> type[T] | None:
    """None where no package has it. Raises ValueError, with the cause and the fix."""
    found = list(_entries(group).select(name=name))
    if not found:
        return None
    if len({entry.value for entry in found}) > 1:
        packages = " and ".join(sorted(entry.dist.name for entry in found))
        raise ValueError(f'{packages} each have a plug-in "{name}". Uninstall one')
    plug_in = f'the plug-in "{name}" ({found[0].value})'
    try:
        loaded = found[0].load()
    except Exception as error:
        raise ValueError(f"{plug_in} cannot be loaded: {error}. Mend or reinstall its package") from None
    if not (isinstance(loaded, type) and issubclass(loaded, base)):
        raise ValueError(f"{plug_in} must be a subclass of {group}.{base.__name__}")
    return loaded


def _entries(group: str) -> Any:
    """This reads every installed package's metadata, so it waits until a file needs it."""
    from importlib.metadata import entry_points

    return entry_points(group=group)
