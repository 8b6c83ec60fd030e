"""Servers that are only nearly S3."""

import base64
import hashlib
import random
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import boto3
import pytest
from botocore.config import Config

from daybook.airflow.connections import AirflowServices
from daybook.common.errors import LeaseLost
from daybook.stores import open_store
from daybook.stores.interface import Unavailable
from daybook.stores.s3_client import BucketClient
from sandbox.s3_stub import error


def test_a_store_without_the_versioning_call_is_unversioned(app, s3, uploads):
    s3.before = lambda request: error(501, "NotImplemented") if request.operation == "versioning" else None
    uploads(old=1)
    assert app.run().completed == 1


def test_versions_that_are_listed_with_no_id_keep_the_row(app, s3, uploads):
    s3.versioned = True
    uploads(old=1)
    s3.after = lambda request: (
        (200, s3._list(request.query)[1].replace(b"VersionId>", b"Generation>"))
        if request.operation == "list"
        else None
    )
    app.fails("does not say which versions")
    assert (app.ids(), s3.removed) == ([1, 2], [])


@pytest.mark.parametrize("refusal", [error(501, "NotImplemented"), error(405, "MethodNotAllowed")])
def test_a_store_with_no_bulk_delete_gets_one_request_for_each_key(app, s3, uploads, refusal):
    uploads(old=40, batch_size=10, workers=1)
    bulk = []
    s3.before = lambda request: (bulk.append(1) or refusal) if "delete" in request.query else None
    assert (app.run().completed, list(s3.objects), len(bulk)) == (40, ["k41"], 1)


@pytest.mark.parametrize("operation", ["versioning", "list", "delete"])
@pytest.mark.parametrize("code", ["ExpiredToken", "TokenRefreshRequired"])
def test_expired_credentials_are_fetched_again(app, s3, uploads, monkeypatch, operation, code):
    uploads(old=2)

    def expire(request):
        if request.operation == operation and "Credential=renewed/" not in request.headers["Authorization"]:
            monkeypatch.setenv("AWS_ACCESS_KEY_ID", "renewed")
            return error(400, code)
        return None

    s3.before = expire
    assert (app.run().status, list(s3.objects)) == ("verified", ["k3"])


def test_a_store_may_insist_on_content_md5(app, s3, uploads):
    def insist(request):
        digest = base64.b64encode(hashlib.md5(request.body).digest()).decode()
        return (
            error(400, "MissingContentMD5")
            if request.body and request.headers["Content-MD5"] != digest
            else None
        )

    s3.before = insist
    uploads(old=1, archive={"store": "s3://uploads/archive"})
    assert app.run().completed == 1


@pytest.mark.parametrize("versioned", [False, True])
@pytest.mark.parametrize("asked", [50, 2500])
def test_finding_agrees_with_the_bucket_over_many_pages(s3, versioned, asked):
    chance = random.Random(asked)
    s3.versioned = versioned
    s3.put({f"{n:05}": b"" for n in range(3000) if n % 7 or n == 0})
    wanted = {"00000", *(f"{n:05}" for n in chance.sample(range(3100), asked))}
    assert open_store("s3://b/", None, AirflowServices()).find(wanted).keys() == wanted & s3.objects.keys()


def test_a_key_whose_versions_cannot_be_listed_holds_up_no_other(app, s3, uploads, monkeypatch):
    monkeypatch.setattr("daybook.stores.s3_client.RETRY_PAUSES", [0])
    uploads(old=2)
    app.sql(r"update items set key = E'bell\x07' where id = 1")
    s3.versioned = True
    s3.before = lambda request: (
        error(500, "InternalError") if "bell" in request.query.get("prefix", "") else None
    )
    app.fails("does not say which versions")
    assert (app.ids(), s3.removed) == ([1, 3], ["k2"])


def test_no_request_starts_once_the_lease_is_lost(s3):
    def lost():
        raise LeaseLost

    requests = []
    s3.before = requests.append
    with pytest.raises(LeaseLost):
        open_store("s3://b/", None, AirflowServices(), lost).find(["a"])
    assert requests == []


@pytest.mark.parametrize("style", ["path", "virtual"])
@pytest.mark.parametrize(
    ("operation", "params"),
    [
        ("list_objects_v2", {"Prefix": "ü +&/", "StartAfter": "a=b", "Delimiter": "/", "MaxKeys": 5}),
        ("list_objects_v2", {"Prefix": "", "ContinuationToken": "x/+=="}),
        ("list_object_versions", {"Prefix": "a", "KeyMarker": "a b", "VersionIdMarker": "1.~"}),
    ],
)
def test_a_listing_is_asked_for_and_signed_as_boto3_does_it(s3, style, operation, params):
    class Unsent(Exception):
        pass

    def note(request, **_):
        url = urlsplit(request.url)
        query = sorted(parse_qsl(url.query, keep_blank_values=True))
        assert request.url == signed.pop()
        asked.append((request.method, url.netloc, url.path.rstrip("/"), query))
        raise Unsent

    def client(*_):
        made = boto3.client(
            "s3", endpoint_url="http://localhost:1", config=Config(s3={"addressing_style": style})
        )
        made.meta.events.register("before-sign.s3", lambda request, **_: signed.append(request.url))
        made.meta.events.register("before-send.s3", note)
        return made

    asked, signed = [], []
    with pytest.raises(Unsent):
        getattr(client(), operation)(Bucket="uploads", **params)
    with pytest.raises(Unsent):
        BucketClient("s3://uploads/", None, SimpleNamespace(aws_client=client), lambda: None).call(
            operation, **params
        )
    assert asked[0] == asked[1]


@pytest.mark.parametrize(
    "body", [b"", b"<ListResult><Contents>", error(200, "InternalError")[1], b"<R><Contents/></R>"]
)
def test_a_reply_that_is_no_listing_is_not_an_empty_one(s3, monkeypatch, body):
    monkeypatch.setattr("daybook.stores.s3_client.RETRY_PAUSES", [])
    s3.before = lambda request: (200, body) if request.operation == "list" else None
    with pytest.raises(Unavailable, match="no usable answer"):
        open_store("s3://b/", None, AirflowServices()).find(["a"])
