"""POSTs: webhooks, signed to the Standard Webhooks specification, and calls to one shared service."""

from base64 import b64decode
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING

from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook

from daybook.channels.addresses import without_tokens
from daybook.channels.credentials import Credentials, server_of
from daybook.channels.dialer import NotConnected
from daybook.channels.guard import Blocked
from daybook.channels.http import Client
from daybook.channels.http_link import HttpReply, NoReply
from daybook.channels.interface import ClaimedDelivery, Outcome
from daybook.channels.kept import LOGIN_SECONDS, Kept, read_login
from daybook.channels.masking import plain_words, without_secrets
from daybook.channels.post import Post, TemplateFailed
from daybook.channels.retry_after import parse_retry_after
from daybook.channels.targets import BadAddress, HttpTarget, http_target
from daybook.channels.webhook_settings import HttpSettings, PostSettings
from daybook.common.errors import DaybookError
from daybook.common.services import Services

if TYPE_CHECKING:
    from daybook.channels.post_composer import PostComposer

KEPT_CHARACTERS = 200

_DELIVERED = {status: Outcome("delivered", status) for status in range(200, 300)}
_NOT_LET_IN = (401, 403, 404)
_FAULTS_OF_A_REQUEST = (400, 413, 422)


class WebhookChannel:
    batch_size = 1

    def __init__(self, settings: PostSettings, services: Services) -> None:
        self.max_repeats = settings.max_repeats
        self._settings = settings
        self._services = services
        self._seconds = settings.timeout.total_seconds()
        self._is_shared = isinstance(settings, HttpSettings)
        self._credentials = Kept(self._read_credentials, LOGIN_SECONDS) if settings.connection else None
        proxy = Kept(self._find_proxy, LOGIN_SECONDS) if settings.proxy or settings.proxy_connection else None
        self._client = Client(settings.allow_networks, self._seconds, proxy.get if proxy else None)
        self._composer: PostComposer | None = None
        if settings.uses_templates:
            from daybook.channels import post_composer  # Jinja is slow to import

            self._composer = post_composer.PostComposer(settings)

    async def send(self, deliveries: list[ClaimedDelivery]) -> list[Outcome]:
        (delivery,) = deliveries
        credentials = None
        try:
            if self._composer:
                credentials = await self._credentials.get() if self._credentials else None
                post = self._composer.compose(delivery, credentials)
            else:
                post = Post(delivery.address, {}, delivery.body().encode(), [])
            try:
                headers = _ids(delivery) if self._is_shared else _signed_headers(delivery, post.body)
            except ValueError, EmptyWebhookSecretError:
                return [Outcome("rejected", detail="The secret is not whsec_ and then base64.")]
            reply = await self._client.post(post.url, post.headers | headers, post.body)
        except BadAddress as error:
            if self._is_shared:
                return [Outcome("retry", detail="The channel's url is not an http or https URL. Correct it.")]
            return [Outcome("rejected", detail=str(error))]
        except TemplateFailed as error:
            # No rejection: each subscriber is an endpoint, so no breaker would save a backlog from a typo.
            return [Outcome("retry", detail=str(error), own_fault=True)]
        except (Blocked, DaybookError) as error:
            # A network may be missing from allow_networks, or a name server may be wrong for a while.
            return [Outcome("retry", detail=str(error))]
        except NotConnected as error:
            return [Outcome("retry", detail=f"cannot connect: {error}")]
        except NoReply as error:
            return [Outcome("unknown", detail=str(error))]
        if delivered := _DELIVERED.get(reply.status):
            return [delivered]
        if self._credentials and reply.status in _NOT_LET_IN:
            self._credentials.forget(credentials)
        outcome = _judge(reply, delivery, post)
        # One bad phone number says nothing about the service that all subscribers share.
        return [replace(outcome, own_fault=self._is_shared and reply.status in _FAULTS_OF_A_REQUEST)]

    async def close(self) -> None:
        self._client.close()

    async def _read_credentials(self) -> Credentials:
        name = self._settings.connection or ""
        return Credentials(name, await read_login(self._services, name, self._seconds))

    async def _find_proxy(self) -> HttpTarget:
        if name := self._settings.proxy_connection:
            return server_of(name, await read_login(self._services, name, self._seconds), "http")
        return http_target(self._settings.proxy or "")


def _ids(delivery: ClaimedDelivery) -> dict[str, str]:
    return {"webhook-id": delivery.id, "Idempotency-Key": delivery.id}


def _signed_headers(delivery: ClaimedDelivery, body: bytes) -> dict[str, str]:
    now = datetime.now(UTC)
    signatures = _signer(delivery.secret).sign(delivery.id, now, body)
    if delivery.old_secret:
        signatures += " " + _signer(delivery.old_secret).sign(delivery.id, now, body)
    return _ids(delivery) | {"webhook-timestamp": str(int(now.timestamp())), "webhook-signature": signatures}


@lru_cache(4096)
def _signer(secret: str) -> Webhook:
    # Given the text, the library would skip whatever is not base64 and sign with the rest.
    return Webhook(b64decode(secret.removeprefix("whsec_"), validate=True))


def _judge(reply: HttpReply, delivery: ClaimedDelivery, post: Post) -> Outcome:
    """Only 410 is final. A wrong secret or a bad deployment can bring any other status to every message."""
    status = reply.status
    if status == 409 and delivery.conflict_is_success:
        return Outcome("delivered", status)
    if status < 400:
        detail = f"HTTP {status}: redirects are not followed. Subscribe the new URL."
    else:
        text = without_tokens(_text(reply.body, reply.charset), post.url)
        if post.secrets:
            text = plain_words(without_secrets(text[: 10 * KEPT_CHARACTERS], post.secrets))
        detail = f"HTTP {status} {text[:KEPT_CHARACTERS]}".strip()
    if status == 410:
        return Outcome("rejected", status, detail, gone=True)
    retry_after = parse_retry_after(reply.header(b"retry-after"), datetime.now(UTC))
    return Outcome("retry", status, detail, retry_after)


def _text(reply: bytes, charset: str | None) -> str:
    """A reply that is not valid in the character set that it names is read as UTF-8."""
    try:
        return reply.decode(charset or "utf-8")
    except LookupError, ValueError:
        return reply.decode(errors="backslashreplace")
