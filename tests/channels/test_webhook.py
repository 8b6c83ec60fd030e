import asyncio
import gzip
import itertools
import json
import socket
import threading
import time
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from email.utils import format_datetime
from ipaddress import ip_network
from types import SimpleNamespace

import psutil
import pytest
import uvloop
from standardwebhooks import Webhook, WebhookVerificationError

from daybook.channels import resolver
from daybook.channels.common_settings import RetrySettings
from daybook.channels.dialer import NotConnected
from daybook.channels.http import Client
from daybook.channels.webhook import WebhookChannel
from daybook.channels.webhook_settings import WebhookSettings
from daybook.delivery import retry
from sandbox.process import free_port
from sandbox.receiver import Reply, receiver
from tests.reminders.harness import QUICK_RETRY, WEBHOOK

OK = b"HTTP/1.1 200 OK\r\n"


def answer_once(harness, *answers, **options):
    harness.subscribe(address=harness.hooks.script("/hook", *answers), **options)
    harness.publish()
    harness.drain()
    return harness.delivery()


def test_each_status_has_its_outcome(harness, hooks):
    harness.configure({"retry": {"first_delay": "1 hour"}})
    outcomes = {
        "delivered": [200, 202, 204],
        "retry": [301, 307, 400, 401, 404, 405, 408, 409, 413, 422, 429, 500, 503],
        "rejected": [410],
    }
    expected = {str(status): outcome for outcome, statuses in outcomes.items() for status in statuses}
    for status in expected:
        harness.subscribe(
            status, hooks.script(f"/{status}", Reply(int(status), {"Location": hooks.url("/elsewhere")}))
        )
    harness.subscribe("contract", hooks.script("/contract", Reply(409)), conflict_is_success=True)
    harness.publish()
    harness.drain()
    assert {name: harness.outcomes(subscriber=name)[0] for name in expected} == expected
    assert harness.delivery(subscriber="contract")["state"] == "delivered"
    assert hooks.at("/elsewhere") == []


def test_retry_after_is_honoured_in_both_forms_and_capped(harness, hooks):
    harness.configure({"retry": {"first_delay": "100 s", "max_delay": "1 hour"}})
    cases = {
        "600": (600, 660),
        format_datetime(datetime.now(UTC) + timedelta(seconds=1200), usegmt=True): (1000, 1320),
        "9999999999": (3600, 3600),
        "9" * 5000: (3600, 3600),
        "soon": (75, 100),
        "-5": (75, 100),
        "Thu, 01 Jan 1970 00:00:00 GMT": (75, 100),
    }
    for n, header in enumerate(cases):
        harness.subscribe(str(n), hooks.script(f"/{n}", Reply(429, {"Retry-After": header})))
    harness.publish()
    harness.drain()
    for n, (least, most) in enumerate(cases.values()):
        delivery = harness.delivery(subscriber=str(n))
        assert delivery["started_at"] + timedelta(seconds=least) <= delivery["next_attempt_at"]
        assert delivery["next_attempt_at"] <= harness.now() + timedelta(seconds=most)


def test_back_off_grows_with_jitter_up_to_its_cap():
    settings = RetrySettings()
    third = {retry.delay(settings, 3) for _ in range(50)}
    assert len(third) > 40
    assert all(0.75 * 45 <= seconds <= 45 for seconds in third)
    assert 4.5 * 3600 <= retry.delay(settings, 1000) <= 6 * 3600


def test_an_exhausted_delivery_waits_for_replay_and_keeps_its_id(harness, hooks):
    harness.configure({"retry": QUICK_RETRY})
    harness.subscribe(address=hooks.script("/hook", *[Reply(503)] * 4))
    harness.publish()
    with harness.worker():
        harness.wait_for(exhausted=1)
        assert len(hooks.requests) == 3
        assert "deliveries replay --state exhausted" in harness.alerts()["exhausted_deliveries"].action
        harness.replay(subscriber="ada")
        harness.wait_for(delivered=1)
    assert harness.outcomes() == ["retry"] * 4 + ["delivered"]
    assert len({(request.id, request.body) for request in hooks.requests}) == 1


def test_a_time_out_is_unknown_and_its_late_200_is_not_taken_for_another_reply(harness, hooks):
    harness.configure({"timeout": "1 s", "retry": {"first_delay": "1 hour"}})
    release = threading.Event()
    hooks.handlers["/ada"] = lambda _: Reply(200) if release.wait() else None
    harness.subscribe()
    harness.publish()
    harness.drain()
    release.set()
    harness.configure()
    harness.pass_time("1 hour")
    harness.drain()
    assert harness.outcomes() == ["unknown", "delivered"]
    first, second = hooks.requests
    assert first.id == second.id
    assert first.headers["webhook-timestamp"] < second.headers["webhook-timestamp"]


def test_a_refused_connection_is_a_retry_and_not_unknown(harness):
    harness.subscribe(address=f"http://127.0.0.1:{free_port()}/")
    harness.publish()
    harness.drain()
    assert harness.outcomes()[0] == "retry"


def drip():
    yield OK + b"Content-Length: 1000000\r\n\r\n"
    while True:
        time.sleep(0.05)
        yield b"x"


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (itertools.chain([OK + b"\r\n"], itertools.repeat(b"x" * 8192)), "delivered"),
        (drip(), "delivered"),
        ([b"HTTP/1.1 103 Early Hints\r\n\r\n", b"HTTP/1.1 500 No\r\nContent-Length: 0\r\n\r\n"], "retry"),
        ([OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n"], "delivered"),
        ([b"HTTP/1.0 200 OK\r\n\r\nuntil the end"], "delivered"),
        ([b"HTTP/1.1 500 No\r\nContent-Length: 0\r\n\r\n" + OK + b"Content-Length: 0\r\n\r\n"], "retry"),
        (itertools.chain([OK], itertools.repeat(b"X-Pad: " + b"x" * 1000 + b"\r\n")), "unknown"),
        (itertools.repeat(b"HTTP/1.1 100 Continue\r\n\r\n"), "unknown"),
        ([b"220 this is a mail server\r\n"], "unknown"),
        ([], "unknown"),
        ([b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n"], "unknown"),
        ([OK + b"Content-Length: 0\r\nContent-Security-Policy: " + b"x" * 20_000 + b"\r\n\r\n"], "delivered"),
        ([OK + b"Content-Length: 100\r\n\r\nshort"], "delivered"),
        ([b"HTTP/1.1 204 No Content\r\nContent-Length: 2\r\n\r\nok"], "delivered"),
        ([OK + b"Content-Length: 2\r\n\r\nokay then"], "delivered"),
    ],
    ids=[
        "endless",
        "dripping",
        "hints",
        "chunked",
        "http-1.0",
        "two-replies",
        "endless-headers",
        "endless-100",
        "not-http",
        "hung-up",
        "upgrade",
        "long-header",
        "cut-short",
        "204-with-body",
        "longer-than-stated",
    ],
)
def test_an_odd_reply_ends_in_a_recorded_outcome(harness, answer, outcome):
    harness.configure({"timeout": "1 hour"})
    assert answer_once(harness, answer)["attempt_log"][0]["outcome"] == outcome


def test_nul_and_invalid_utf8_in_a_reply_are_stored_as_text(harness):
    delivery = answer_once(harness, Reply(400, body=b"bad\x00\xff\xfe\x1b[2J" + b"x" * 10_000))
    assert delivery["reason"].startswith(r"HTTP 400 bad\x00\xff\xfe\x1b[2Jxxx")
    assert len(delivery["reason"]) < 300


def test_text_and_numbers_arrive_as_they_were_published(harness, hooks):
    odd = 'é😀"\\\r\nX-Injected: 1'
    secret = harness.subscribe(odd, hooks.url("/päth?q=a%20b"))
    payload = f'{{"text": {json.dumps(odd)}, "amount": 12345678901234567890.10, "pad": "{"x" * 262_000}"}}'
    harness.publish(odd, 2**63 - 1, payload, odd)
    harness.drain()
    (request,) = hooks.requests
    Webhook(secret).verify(request.body, request.headers)
    body = json.loads(request.body, parse_float=Decimal)
    assert body["type"] == body["subject"] == body["subscriber"] == body["data"]["text"] == odd
    assert (body["version"], str(body["data"]["amount"])) == (2**63 - 1, "12345678901234567890.10")
    assert request.path == "/p%C3%A4th?q=a%20b"
    assert "x-injected" not in request.headers


def test_after_a_rotation_both_secrets_verify_for_a_day(harness, hooks):
    old = harness.subscribe()
    new = harness.subscribe(secret="whsec_" + "QUJD" * 8)
    assert harness.subscribe() == new != old
    for version in (1, 2):
        harness.publish(version=version)
        harness.drain()
        harness.pass_time("25 hours")
    during, after = hooks.requests
    for secret, request in ((old, during), (new, during), (new, after)):
        Webhook(secret).verify(request.body, request.headers)
    with pytest.raises(WebhookVerificationError):
        Webhook(old).verify(after.body, after.headers)


def test_https_checks_the_certificates_name_and_keeps_its_connections(harness, tls):
    harness.configure({"concurrency": 1})
    with receiver(tls) as secure:
        harness.subscribe("right", secure.url())
        harness.subscribe("wrong", secure.url().replace("127.0.0.1", "localhost"), topic="other")
        harness.publish_many(20)
        harness.publish(topic="other")
        harness.drain()
    assert [request.json["subscriber"] for request in secure.requests] == ["right"] * 20
    assert len({request.client_port for request in secure.requests}) < 10
    assert "certificate" in harness.delivery(subscriber="wrong")["reason"]


def test_https_carries_large_bodies_both_ways_and_a_reply_that_ends_with_the_connection(tls):
    body, words = bytes(range(256)) * 1000, b"0123456789" * 6000

    async def post_thrice(url):
        client = Client([ip_network("127.0.0.0/8")], 60)
        replies = [await client.post(url, {}, body) for _ in range(3)]
        client.close()
        return [reply.body for reply in replies]

    with receiver(tls) as secure:
        url = secure.script(
            "/hook", Reply(body=words), [b"HTTP/1.0 200 OK\r\n\r\n", words], Reply(body=b"ok")
        )
        assert uvloop.run(post_thrice(url)) == [words, words, b"ok"]
    assert [request.body for request in secure.requests] == [body] * 3
    assert len({request.client_port for request in secure.requests}) == 2


@pytest.mark.parametrize("answer", [b"", b"HTTP/1.1 400 Bad Request\r\n\r\n"], ids=["closes", "plain"])
def test_a_handshake_that_fails_is_no_connection(answer):
    async def post():
        def greet(_, writer):
            writer.write(answer)
            writer.close()

        async with await asyncio.start_server(greet, "127.0.0.1") as server:
            url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
            await Client([ip_network("127.0.0.0/8")], 600).post(url, {}, b"{}")

    with pytest.raises(NotConnected):
        uvloop.run(post())


def test_a_new_connection_takes_the_place_of_the_one_idle_longest(monkeypatch):
    monkeypatch.setattr("daybook.channels.http.MOST_LINKS", 2)
    monkeypatch.setattr("daybook.channels.http.IDLE_SECONDS", 600)

    async def post_to(*receivers):
        client = Client([ip_network("127.0.0.0/8")], 60)
        for each in receivers:
            await client.post(each.url(), {}, b"{}")
        client.close()

    with receiver() as a, receiver() as b, receiver() as c:
        uvloop.run(post_to(a, b, a, c, a, b))
    assert [len({request.client_port for request in each.requests}) for each in (a, b, c)] == [1, 2, 1]


def test_no_cookie_proxy_or_decompression_is_used(harness, hooks, monkeypatch):
    harness.configure({"concurrency": 1})
    packed = Reply(400, {"Set-Cookie": "seen=1", "Content-Encoding": "gzip"}, gzip.compress(b"a" * 1000))
    harness.subscribe(address=hooks.script("/hook", packed).replace("127.0.0.1", "localhost"))
    harness.publish_many(2)
    with receiver() as proxy:
        monkeypatch.setenv("http_proxy", proxy.base)
        monkeypatch.setenv("no_proxy", "")
        harness.drain()
    assert proxy.requests == []
    assert ["cookie" in request.headers for request in hooks.requests] == [False, False]
    assert harness.delivery(state="pending")["reason"].startswith(r"HTTP 400 \x8b")


def test_a_kept_connection_that_is_dropped_is_not_resent_on_silently(harness, hooks):
    harness.configure({"concurrency": 1, "retry": {"first_delay": "1 hour"}})
    harness.subscribe(address=hooks.script("/hook", Reply(), []))
    harness.publish_many(2)
    counts = harness.drain()
    assert (counts["delivered"], counts["unknown"], len(hooks.requests)) == (1, 1, 2)


def test_a_login_in_the_url_is_sent_and_no_failure_quotes_the_url(harness, hooks):
    url = hooks.script("/hook/t0ken", [b"not HTTP\r\n\r\n"]).replace("//", "//ada:p%E2%82%ACss@")
    harness.subscribe(address=url)
    harness.publish()
    harness.drain()
    assert hooks.requests[0].headers["authorization"] == "Basic " + b64encode("ada:p€ss".encode()).decode()
    assert harness.delivery()["reason"] == "the reply is not HTTP"


def on_a_channel(scenario, timeout="1 hour"):
    """Runs `scenario(send)`, where `send` makes one attempt and gives its outcome."""

    async def run():
        channel = WebhookChannel(WebhookSettings(**WEBHOOK, timeout=timeout), None)

        async def send(address, body="{}"):
            delivery = SimpleNamespace(
                id="1", address=address, secret="QUJD", old_secret=None, body=lambda: body
            )
            return (await channel.send([delivery]))[0]

        try:
            return await scenario(send)
        finally:
            await channel.close()

    return uvloop.run(run())


def test_names_that_hang_delay_no_other_and_are_not_unknown(hooks, monkeypatch):
    release = threading.Event()

    def look_up(host, port):
        if host != "quick.test":
            release.wait()
        return ["127.0.0.1"]

    async def beside_hanging_names(send):
        slow = [asyncio.create_task(send(url.format(f"slow{n % 120}")), eager_start=True) for n in range(600)]
        outcome = await send(url.format("quick"))
        assert not any(task.done() for task in slow)
        for task in slow:
            task.cancel()
        return outcome

    monkeypatch.setattr(resolver, "look_up", look_up)
    url = hooks.url().replace("127.0.0.1", "{}.test")
    try:
        assert on_a_channel(beside_hanging_names).kind == "delivered"
        timed_out = on_a_channel(lambda send: send(url.format("slow")), "100 ms")
    finally:
        release.set()
    assert (timed_out.kind, timed_out.detail) == ("retry", "cannot connect: timed out")


def test_what_a_server_says_while_idle_is_not_taken_for_the_next_reply():
    async def scenario(send):
        writers = []

        async def answer(reader, writer):
            writers.append(writer)
            await reader.readuntil(b"{}")
            writer.write(b"HTTP/1.1 503 No\r\nContent-Length: 0\r\n\r\n")

        async with await asyncio.start_server(answer, "127.0.0.1") as server, asyncio.timeout(60):
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
            first = await send(url)
            writers[0].write(OK + b"Content-Length: 0\r\n\r\n")
            await send(f"http://127.0.0.1:{free_port()}/")  # turns the loop, which reads the stray reply
            second = await send(url)
            for writer in writers:
                writer.close()
        return first.status, second.status

    assert on_a_channel(scenario) == (503, 503)


def test_a_server_that_reads_nothing_keeps_no_socket_of_ours():
    with socket.create_server(("127.0.0.1", 0)) as deaf:

        async def scenario(send):
            outcome = await send(f"http://127.0.0.1:{deaf.getsockname()[1]}/", "x" * 30_000_000)
            ours = [link for link in psutil.Process().net_connections() if link.raddr == deaf.getsockname()]
            return outcome.kind, outcome.detail, ours

        assert on_a_channel(scenario, "1 s") == ("unknown", "no reply in time", [])


def test_a_reply_that_echoes_the_url_does_not_store_its_token(harness, hooks):
    path = "/hooks/T0KEN-s3cret?key=an%2Bother"
    echo = f"Cannot POST {path} or an+other".encode() + b"." * 150 + path.encode()
    harness.subscribe(address=hooks.script(path, Reply(400, body=echo)))
    harness.publish()
    harness.drain()
    reason = harness.delivery()["reason"]
    assert reason.startswith("HTTP 400 Cannot POST /hooks/...")
    assert not any(word in reason for word in ("T0", "s3cret", "other"))


def test_large_payloads_wait_for_memory_while_small_ones_pass(harness, hooks, monkeypatch):
    monkeypatch.setattr("daybook.delivery.queue.MAX_HELD_BYTES", 450_000)
    harness.configure({"timeout": "1 hour"})
    release = threading.Event()
    hooks.handlers["/slow"] = lambda _: Reply(200) if release.wait() else None
    for n in range(10):
        hooks.handlers[f"/slow?{n}"] = hooks.handlers["/slow"]
        harness.subscribe(str(n), hooks.url(f"/slow?{n}"))
    harness.subscribe(topic="small")
    for version in (1, 2):
        harness.publish(version=version, payload={"pad": "x" * 100_000})
    with harness.worker():
        try:
            hooks.wait_for(4)
            harness.publish("small", topic="small")
            harness.wait_for(pending=20, delivered=1)
            assert harness.value("select sum(cardinality(sending)) from daybook.lanes") == 4
        finally:
            release.set()
        harness.wait_for(delivered=21)
