"""Replies that are no listing, and listings as other servers write them."""

import pytest

from daybook.airflow.connections import AirflowServices
from daybook.retention.run import RunFailed
from daybook.stores import open_store
from daybook.stores.interface import Unavailable

PAGE_OF_A_PROXY = b"<html><head><title>Maintenance</title></head><body>Back soon</body></html>"
WHEN = "<LastModified>2020-01-01T00:00:00.000Z</LastModified>"


def answer_listings(s3, body):
    s3.before = lambda request: (200, body) if request.operation == "list" else None


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr("daybook.stores.s3_client.RETRY_PAUSES", [])
    monkeypatch.setattr("daybook.retention.purge.pace.STORE_PAUSES", (0,) * 9)


def test_a_proxys_page_lets_no_row_go_without_its_object(app, s3, uploads, no_pauses):
    s3.versioned = True
    uploads(old=5)
    is_down = []

    def proxy(request):
        is_down.extend(app.claimed())
        return (200, PAGE_OF_A_PROXY) if is_down else None

    s3.before = proxy
    before = app.ids()
    with pytest.raises(RunFailed, match="no usable answer"):
        app.run()
    assert app.ids() == before


@pytest.mark.parametrize(
    "body",
    [
        PAGE_OF_A_PROXY,
        b"<ListAllMyBucketsResult><Buckets/></ListAllMyBucketsResult>",
        b"<ErrorResponse><Error><Code>InternalError</Code></Error></ErrorResponse>",
        b"<ListBucketResult><Name>b</Name><Error><Code>InternalError</Code></Error></ListBucketResult>",
    ],
    ids=["html", "buckets", "wrapped error", "late error"],
)
def test_other_xml_is_no_empty_listing(s3, no_pauses, body):
    answer_listings(s3, body)
    with pytest.raises(Unavailable):
        open_store("s3://b/", None, AirflowServices()).find(["a"])


def test_a_listing_is_read_where_only_its_root_has_a_namespace(s3):
    body = (
        '<s3:ListBucketResult xmlns:s3="http://s3.amazonaws.com/doc/2006-03-01/">'
        f"<IsTruncated>false</IsTruncated><Contents><Key>a</Key>{WHEN}<Size>1</Size></Contents>"
        "</s3:ListBucketResult>"
    )
    answer_listings(s3, body.encode())
    assert list(open_store("s3://b/", None, AirflowServices()).find(["a"])) == ["a"]


def test_a_delete_marker_with_a_size_is_still_a_marker(s3):
    """MinIO gives its markers a size of 0."""
    s3.versioned = True
    items = [("DeleteMarker", 3, "true", 0), ("DeleteMarker", 2, "false", 0), ("Version", 1, "false", 5)]
    listed = "".join(
        f"<{tag}><Key>a</Key>{WHEN}<Size>{size}</Size><IsLatest>{latest}</IsLatest>"
        f"<VersionId>{version}</VersionId></{tag}>"
        for tag, version, latest, size in items
    )
    answer_listings(
        s3, f"<ListVersionsResult><IsTruncated>false</IsTruncated>{listed}</ListVersionsResult>".encode()
    )
    entry = open_store("s3://b/", None, AirflowServices()).find(["a"])["a"]
    assert (entry.hidden, entry.versions) == (True, ("1",))
