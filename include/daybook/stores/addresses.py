"""The many ways in which a column can spell an object. Nothing here asks a store."""

import json
import posixpath
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote, unquote_plus

_URL = re.compile(r"([a-z][a-z0-9+.-]*):(?://([^/?#]*)/?|(?<=file:)/)(.*)", re.IGNORECASE | re.DOTALL)
_ARN = re.compile(r"^arn:aws[\w-]*:s3:::")
# Regional, dual-stack, accelerated, FIPS and website hosts, with the bucket in front or in the path.
_AMAZON = re.compile(r"(?:(.+)\.)?s3(?:[.-][a-z0-9]+)*\.amazonaws\.com(?:\.cn)?")
_S3_SCHEMES = ("s3", "s3a", "s3n")
_INVISIBLE = " \t\r\n\x0b\x0c\xa0\u2009\u200b\u3000\ufeff"
# What parts the items of a list in a text column: JSON, YAML, an array's text, markup or plain commas.
_SEPARATOR = r"""[,;|"'{}\[\]<>\n]"""
_has_separator = re.compile(_SEPARATOR).search
# `uploads/[draft] a.pdf` is a file's name, and no list whose first item is all of `uploads/`.
_folder_before_a_name = re.compile(rf"""(?:(?!{_SEPARATOR}).)*/\s*(?=["'\[\]<>])""").match
# Nor is `uploads/#1.pdf` a link to that folder.
_is_no_fragment = re.compile(r"[^?#]*/\s*[?#][^=/]*\.\w{1,5}").fullmatch
# A value without any of this is a key and can mean nothing else. PostgreSQL reads the pattern too.
ODD = r"[%+?#\\]|^[^!-.0-~]|[^!-.0-~]$|//|(^|/)\.\.?(/|$)|^[^/]*[.:][^/]*/|" + _SEPARATOR
# Most keys pass this, which is several times quicker. No part of such a key is empty, `.` or `..`.
is_simple = re.compile(r"[A-Za-z0-9_-]++(?:/[A-Za-z0-9_-]++)*+[A-Za-z0-9_.-]*+").fullmatch


@dataclass(slots=True)
class Reading:
    address: str | None
    """What the value names, where that is known. Only this is ever removed."""
    rivals: set[str] = field(default_factory=set)
    """What else it might mean, as tidy addresses."""
    paths: set[str] = field(default_factory=set)
    """Where its root is unknown: each might end in a key, or be the end of one."""
    host: str | None = None
    """The server, where it is not known to be this store's."""


class Addresses:
    """Reads the values of a column whose keys are relative to `url`."""

    def __init__(
        self,
        url: str,
        endpoint: str | None = None,
        aliases: Mapping[str, str] | None = None,
        elsewhere: Collection[str] = (),
    ) -> None:
        """`aliases` gives the store that each other address stands for. `elsewhere` stand for none."""
        self.url = url
        scheme, _, path = url.partition("://")
        self._buckets = "s3://" if scheme == "file" else f"{scheme}://"
        roots: dict[str, str | None] = dict.fromkeys(elsewhere)
        if scheme == "file":
            roots |= {"file:///": "file:///", path: url}
        else:
            bucket = path.partition("/")[0]
            roots[f"{scheme}://{bucket}/"] = whole = f"{scheme}://{bucket}/"
            if endpoint:
                server = endpoint.partition("://")[2].rstrip("/")
                roots |= {f"https://{server}/{bucket}/": whole, f"https://{bucket}.{server}/": whole}
        for alias, store in (aliases or {}).items():
            roots |= {alias: store, alias.removeprefix("file://"): store}
        spelled = {"".join(_parts(alias)[:2]): store for alias, store in roots.items()}
        self._roots = sorted(spelled.items(), key=lambda root: -len(root[0]))
        paths = [path, *(alias for alias, store in roots.items() if alias.startswith("/") and store == url)]
        self.leading = tuple({f"{ending}/": None for each in paths for ending in endings(each.strip("/"))})
        """An application may put the bucket, or any part of the store's own path, in front of a key."""
        self.odd = f"{ODD}|^({'|'.join(map(re.escape, self.leading))})"
        """Matches each value that might mean more than the key which it spells."""
        self._is_odd = re.compile(self.odd).search

    def named(self, value: str) -> str | None:
        if ":" not in value and not value.startswith("/"):
            return self.url + value
        return value if value.startswith(self.url) and "\x00" not in value else self.read(value).address

    def is_plain(self, value: str) -> bool:
        key = value.removeprefix(self.url)
        return (bool(is_simple(key)) and not key.startswith(self.leading)) or not self._is_odd(key)

    def read(self, value: str) -> Reading:
        reading = self._read_one(value)
        for item in map(self._read_one, _items(value) if _has_separator(value) else ()):
            reading.rivals |= item.rivals
            reading.paths |= item.paths
        return reading

    def _read_one(self, value: str) -> Reading:
        text = value.strip(_INVISIBLE)
        head, path, kind = _parts(text)
        bare, _, query = path.partition("?")
        bare = bare.partition("#")[0]
        spellings = {bare} if kind in ("web", "amazon") and "=" in query else {bare, path}
        if kind in ("bare", "native") and _is_no_fragment(path):
            spellings = {path}
        if "%" in path or "+" in path:
            decoders = (unquote, unquote_plus, lambda part: unquote(unquote(part)))
            spellings |= {decode(part) for part in spellings for decode in decoders}
        paths = {part for part in spellings if "\x00" not in part}
        if kind == "bare":
            return self._read_bare(value, paths)
        # S3 reads a plus in a path as a space, and other servers as itself.
        meant = {"web": unquote, "amazon": unquote_plus}[kind](bare) if kind != "native" else path
        address = value if value.startswith(self.url) else self._located(head + meant)
        if address == "":
            return Reading(None)
        rivals = {tidy(found) for part in paths if (found := self._located(head + tidy_path(part)))}
        if address and address.startswith(("s3://", self._buckets, self.url)):
            return Reading(None if "\x00" in address else address, rivals)
        # A resizing proxy takes the key as a parameter, and a moved bucket or disk leaves old addresses.
        paths |= {unquote_plus(pair.partition("=")[2]) for pair in query.split("&")}
        paths = {tidy_path(part) for part in paths if "\x00" not in part} - {""}
        return Reading(address, rivals, paths, head[2:-1] if head.startswith("//") else None)

    def _read_bare(self, value: str, paths: set[str]) -> Reading:
        reading = Reading(self._located(value) if value.startswith("/") else None)
        if reading.address == "":
            return Reading(None)
        is_rooted = reading.address is not None
        if not is_rooted and not (value.startswith("/") and self.url.startswith("file://")):
            reading.address = self.url + value
        for path in paths:
            key = tidy_path(path)
            located = self._located(f"/{key}") or self._located("".join(_parts(f"https://{key}")[:2]))
            meanings = [located]
            if not is_rooted:
                meanings += [self.url + path, self.url + key]
                meanings += [self.url + key[len(lead) :] for lead in self.leading if key.startswith(lead)]
                if path.startswith(("/", "\\", "../")) or re.match(r"[^/]*[.:][^/]*/", key):
                    meanings += [self.url + ending for ending in endings(key)]
            reading.rivals.update(map(tidy, filter(None, meanings)))
        return reading

    def _located(self, spelled: str) -> str | None:
        """Empty for an address that is known to lead elsewhere."""
        for root, store in self._roots:
            if spelled.startswith(root):
                return "" if store is None else store + spelled[len(root) :]
        return None


def other_address(typed: str) -> str:
    """One of a rule's `addresses`, in one spelling."""
    match = _URL.fullmatch(typed)
    if re.search(r"[?#*{}\s@]", typed) or not (match or re.match("/[^/]", typed)):
        raise ValueError(
            f'"{without_secrets(typed)}" is not an address. Write what comes before the key, '
            "such as https://cdn.example.com/ or /media/"
        )
    start = f"{match[1].lower()}://{(match[2] or '').lower()}/{match[3]}" if match else typed
    return start.removesuffix("/") + "/"


def tidy(address: str) -> str:
    """Equal for two addresses that a file system, a browser or a path library would take for one."""
    scheme, _, path = address.partition("://")
    return f"{scheme}://{tidy_path(path)}"


def endings(path: str) -> list[str]:
    """`a/b/c` gives itself, `b/c` and `c`."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def with_folders(path: str) -> Iterator[str]:
    """`a/b/c` gives itself, `a/b` and `a`, since a value may be a folder."""
    while path:
        yield path
        path = path.rpartition("/")[0]


def without_secrets(value: str) -> str:
    """For messages. A URL may carry a signature or a password."""
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", value, flags=re.DOTALL)[:200]


def tidy_path(path: str) -> str:
    return unicodedata.normalize("NFC", posixpath.normpath("/" + path.replace("\\", "/")).lstrip("/"))


def _items(value: str) -> set[str]:
    """What the value holds, if it is a list."""
    parts = re.split(_SEPARATOR, value)
    if _folder_before_a_name(value):
        parts[:1] = re.split(r"[,;|\n]", value)
    items = {part.strip().removeprefix("- ") for part in parts}
    for quoted in re.findall(r'"(?:[^"\\]|\\.)*+"', value):
        with suppress(ValueError):
            # JSON can spell half a surrogate pair, which is no text.
            items.add(json.loads(quoted).encode().decode())
    return items - {""}


def _parts(text: str) -> tuple[str, str, str]:
    """The scheme and the host in one spelling, the rest, and how the rest is encoded."""
    if (match := _URL.fullmatch(_ARN.sub("s3://", text))) is None:
        return "", text, "bare"
    scheme, host, path = match[1].lower(), (match[2] or "").rpartition("@")[2].lower(), match[3]
    if scheme in _S3_SCHEMES:
        return f"s3://{host}/", path, "native"
    if scheme == "file":
        return "file:///", path if host in ("", "localhost") else f"{match[2]}/{path}", "native"
    if scheme not in ("http", "https"):
        return f"{scheme}://{host}/", path, "native"
    host = host.removesuffix(":443").removesuffix(":80").removesuffix(".")
    if amazon := _AMAZON.fullmatch(host):
        bucket, _, path = (amazon[1], "", path) if amazon[1] else path.partition("/")
        return f"s3://{bucket.lower()}/", path, "amazon"
    return f"//{host}/", path, "web"
