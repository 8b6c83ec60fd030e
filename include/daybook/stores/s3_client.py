"""Requests to one bucket, with each error sorted into what may pass and what will not."""

import base64
import hashlib
import threading
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from botocore import exceptions
from botocore.parsers import ResponseParserError

from daybook.common.errors import DaybookError, Refused
from daybook.common.services import Services
from daybook.stores.interface import Unavailable
from daybook.stores.s3_listing import LISTINGS, query_of, read_page

RETRY_PAUSES = (0.2, 0.5, 1, 2, 4)
PASSING = {
    "SlowDown",
    "InternalError",
    "ServiceUnavailable",
    "RequestTimeout",
    "OperationAborted",
    "Throttling",
    "RequestTimeTooSkewed",
}
_STALE_CREDENTIALS = {
    "ExpiredToken",
    "ExpiredTokenException",
    "TokenRefreshRequired",
    "InvalidToken",
    "RequestExpired",
    "IDPCommunicationError",
}
# An instance's metadata service that does not answer looks like no credentials at all.
_NO_CREDENTIALS = (
    exceptions.NoCredentialsError,
    exceptions.CredentialRetrievalError,
    exceptions.MetadataRetrievalError,
    exceptions.TokenRetrievalError,
)
_OPTIONS = {
    "retries": {"total_max_attempts": 1},
    "connect_timeout": 5,
    "read_timeout": 15,
    "max_pool_connections": 64,
    "parameter_validation": False,
    "request_checksum_calculation": "when_required",
    "response_checksum_validation": "when_required",
}
_NO_KEY = "daybook-listing"


def md5(content: bytes) -> str:
    return base64.b64encode(hashlib.md5(content, usedforsecurity=False).digest()).decode()


class Rejected(Refused):
    def __init__(self, message: str, code: str, status: int) -> None:
        super().__init__(f"{message} Check the bucket's name and this role's permissions.")
        self.code = code
        self.unsupported = status in (405, 501) or code in ("NotImplemented", "MethodNotAllowed")
        self.denied = status in (401, 403)


class BucketClient:
    def __init__(
        self, url: str, connection: str | None, services: Services, before_call: Callable[[], None]
    ) -> None:
        self._url, self._connection, self._services = url, connection, services
        self._bucket = url.removeprefix("s3://").partition("/")[0]
        self._before_call = before_call
        self._this_call = threading.local()
        self._renewing = threading.Lock()
        self._stale: object = None
        self._client = self._connect()
        self.endpoint: str = self._client.meta.endpoint_url

    def patiently(self, operation: str, **params: Any) -> Any:
        for pause in RETRY_PAUSES:
            try:
                return self.call(operation, **params)
            except Unavailable:
                time.sleep(pause)
        return self.call(operation, **params)

    def call(self, operation: str, last_check: Callable[[], object] = lambda: None, **params: object) -> Any:
        """`last_check` runs once the request is built and signed, and may raise to keep it from going out."""
        self._before_call()
        client, self._this_call.last_check = self._fresh_client(), last_check
        self._this_call.listing = query_of(operation, params) if operation in LISTINGS else None
        try:
            if self._this_call.listing:
                return self._listed(client)
            return getattr(client, operation)(Bucket=self._bucket, **params)
        except exceptions.ClientError as error:
            code = error.response.get("Error", {}).get("Code", "")
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            message = (
                f"{self._url} answered {code or status} to {client.meta.method_to_api_mapping[operation]}."
            )
            if code in _STALE_CREDENTIALS:
                self._stale = client
            if code in PASSING | _STALE_CREDENTIALS or status in (429, 500, 502, 503, 504):
                raise Unavailable(message) from None
            raise Rejected(message, code, status) from None
        except (exceptions.ConnectionError, exceptions.HTTPClientError, ResponseParserError) as error:
            raise self._no_answer(error) from None
        except exceptions.BotoCoreError as error:
            self._stale = client
            raise self._unusable(error) from None

    def _listed(self, client: Any) -> dict[str, Any]:
        """GetObject hands over a reply unread. So botocore sends one, which `_aim` makes the listing."""
        body = client.get_object(Bucket=self._bucket, Key=_NO_KEY)["Body"]
        try:
            return read_page(body.read())
        except Exception as error:
            raise self._no_answer(error) from None

    def _aim(self, request: Any, **_: object) -> None:
        if query := self._this_call.listing:
            url = urlsplit(request.url)
            request.url = url._replace(path=url.path.removesuffix(_NO_KEY), query=query).geturl()

    def _no_answer(self, error: Exception) -> Unavailable:
        return Unavailable(f"{self._url} gave no usable answer ({type(error).__name__}).")

    def _fresh_client(self) -> Any:
        """A client keeps the credentials that it began with, so new ones take a new client."""
        with self._renewing:
            if self._client is self._stale:
                try:
                    self._client = self._connect()
                except DaybookError as error:
                    raise Unavailable(str(error)) from None
            return self._client

    def _connect(self) -> Any:
        try:
            client = self._services.aws_client("s3", self._connection, _OPTIONS)
        except (exceptions.BotoCoreError, exceptions.ClientError, ValueError) as error:
            raise self._unusable(error) from None
        # A handler for one operation runs before the one for all, which signs the request.
        client.meta.events.register("request-created.s3.GetObject", self._aim)
        client.meta.events.register("request-created.s3.DeleteObjects", _add_content_md5)
        client.meta.events.register_last("before-send.s3", self._before_send)
        return client

    def _before_send(self, **_: object) -> None:
        self._this_call.last_check()

    def _unusable(self, error: Exception) -> DaybookError:
        passing = (*_NO_CREDENTIALS, exceptions.ConnectionError, exceptions.ClientError)
        kind = Unavailable if isinstance(error, passing) else Refused
        return kind(f"{self._url}: {error}. Check the connection or the AWS_* settings.")


def _add_content_md5(request: Any, **_: object) -> None:
    """botocore sends only CRC32, and some servers insist on this."""
    request.headers["Content-MD5"] = md5(request.body)
