"""The request for a page of a bucket's listing, and the reading of its reply.

botocore takes ten times as long to read a page, and fails on one that has characters which XML forbids.
"""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any
from urllib.parse import quote, unquote_plus, urlencode
from xml.etree import ElementTree

LISTINGS = {"list_objects_v2": {"list-type": "2"}, "list_object_versions": {"versions": ""}}
# Ceph and moto put characters in a listing that XML forbids. They pass the parser as noncharacters.
_FORBIDDEN = re.compile(rb"&#x(0?[0-8bcef]|1[0-9a-f]);|[\x00-\x08\x0b\x0c\x0e-\x1f]", re.IGNORECASE)
_STAND_INS = 0xFDD0
_BACK = {_STAND_INS + code: code for code in range(32)}
_GROUPS = {"Contents": "Contents", "Versions": "Version", "DeleteMarkers": "DeleteMarker"}


def query_of(operation: str, params: Mapping[str, object]) -> str:
    """`params` have boto3's names: `MaxKeys` is sent as `max-keys`."""
    named = {re.sub(r"\B([A-Z])", r"-\1", name).lower(): value for name, value in params.items()}
    return urlencode(LISTINGS[operation] | named | {"encoding-type": "url"}, quote_via=quote)


def read_page(body: bytes) -> dict[str, Any]:
    """Under boto3's names. Raises where it is no listing."""
    try:
        root, back = ElementTree.fromstring(body), {}
    except ElementTree.ParseError:
        root, back = ElementTree.fromstring(_FORBIDDEN.sub(_stand_in, body)), _BACK
    # A proxy's own page must not pass for an empty bucket.
    truncated = root.findtext("{*}IsTruncated")
    if truncated not in ("true", "false") or root.find("{*}Error") is not None:
        raise ValueError("it is no listing")
    is_encoded = root.findtext("{*}EncodingType") == "url"

    def key(text: str) -> str:
        text = text.translate(back) if back else text
        return unquote_plus(text) if is_encoded else text

    def item(element: ElementTree.Element) -> dict[str, Any]:
        fields: dict[str, Any] = {child.tag.rpartition("}")[2]: child.text or "" for child in element}
        fields["Key"] = key(fields["Key"])
        fields["LastModified"] = datetime.fromisoformat(fields["LastModified"])
        fields["IsLatest"] = fields.get("IsLatest") == "true"
        # Having no size is what tells a marker, and MinIO gives its markers one.
        if (size := fields.pop("Size", None)) and not element.tag.endswith("DeleteMarker"):
            fields["Size"] = int(size)
        return fields

    page: dict[str, Any] = {name: list(map(item, root.findall("{*}" + tag))) for name, tag in _GROUPS.items()}
    folders = root.iterfind("{*}CommonPrefixes/{*}Prefix")
    page["CommonPrefixes"] = [{"Prefix": key(folder.text or "")} for folder in folders]
    page["IsTruncated"] = truncated == "true"
    for name in ("NextContinuationToken", "NextVersionIdMarker"):
        if text := root.findtext("{*}" + name):
            page[name] = text.translate(back)
    return page


def _stand_in(match: re.Match[bytes]) -> bytes:
    return chr(_STAND_INS + (int(match[1], 16) if match[1] else match[0][0])).encode()
