"""The manual's recipes, against stand-ins that hold a request to what each service documents."""

import json
import re
from base64 import b64encode
from urllib.parse import parse_qs

import pytest

from daybook.common.services import Login
from sandbox.receiver import Reply, receiver
from tests.channels.rigs import LATER, LOCAL, documented, whole_ledger

TEXT = 'Ünï "said" <!channel> & [a](b)\r\n&To=+15550000000 \\ 😀'
SLACK_PATH = "/services/T0AB12CD3/B0EF45GH6/q7Zk2mXw9LpR4tYv8NcB1sJd"
SID, TOKEN = "AC" + "0123456789abcdef" * 2, "f00dfeed" * 4


@pytest.fixture
def service(tls):
    with receiver(tls) as started:
        started.port = int(started.base.rpartition(":")[2])
        started.shown = []
        yield started


def recipe(harness, name, **changes):
    harness.configure(
        channels={name: documented("chat-and-sms.md", name) | LOCAL | {"retry": LATER} | changes}
    )


def as_json(request):
    try:
        return request.json if request.headers["content-type"].startswith("application/json") else None
    except ValueError:
        return None


def slack(service):
    def answer(request):
        if not isinstance(message := as_json(request), dict):
            return Reply(400, body=b"invalid_payload")
        if not message.get("text"):
            return Reply(400, body=b"no_text")
        # Angle brackets are mentions and links, and only three entities are decoded.
        text = re.sub(r"<[^>]*>", "MENTION", message["text"])
        service.shown.append(text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"))
        return Reply(body=b"ok")

    service.handlers[SLACK_PATH] = answer
    return service.url(SLACK_PATH)


def test_slack_shows_the_text_as_it_was_written(harness, service):
    recipe(harness, "slack")
    harness.subscribe(address=slack(service), channel="slack")
    harness.publish(payload={"text": TEXT})
    assert harness.drain()["delivered"] == 1
    assert service.shown == [f"*order:1*\n{TEXT}"]


def test_an_archived_slack_channel_is_disabled_and_its_url_is_not_shown(harness, service):
    recipe(harness, "slack")
    url = service.script(SLACK_PATH, Reply(410, body=f"channel_is_archived {SLACK_PATH}".encode()))
    harness.subscribe(address=url, channel="slack")
    harness.publish(payload={"text": "hi"})
    harness.drain()
    (endpoint,) = harness.endpoints.page(troubled=True)
    assert endpoint.disabled_at
    assert "channel_is_archived" in harness.delivery()["reason"]
    assert "q7Zk2" not in f"{endpoint} {harness.delivery()} {harness.alerts()}"


def test_our_own_slack_url_stays_out_of_the_ledger(harness, service, connections):
    connections["slack"] = Login("127.0.0.1", password=service.url(SLACK_PATH))
    recipe(harness, "our_slack")
    harness.call("subscribe", "orders", "operations", "our_slack", None)
    service.script(SLACK_PATH, Reply(404, body=f"no_service {SLACK_PATH}".encode()))
    harness.publish(payload={"text": TEXT})
    harness.drain()
    assert "no_" in harness.delivery()["reason"]
    slack(service)
    harness.pass_time("2 hours")
    harness.drain()
    assert service.shown == [f"*order:1*\n{TEXT}"]
    assert not re.search("q7Zk2|B0EF45", whole_ledger(harness))


def test_a_url_from_a_connection_must_be_on_its_host(harness, service, connections):
    connections["slack"] = Login("receiver.test", password=slack(service))
    recipe(harness, "our_slack")
    harness.call("subscribe", "orders", "operations", "our_slack", None)
    harness.publish(payload={"text": "hi"})
    harness.drain()
    assert (service.requests, harness.outcomes()) == ([], ["retry"])


def test_a_chat_message_that_may_have_arrived_is_repeated_at_most_twice(harness, service):
    recipe(harness, "slack")
    harness.subscribe(address=service.script(SLACK_PATH, [], [], [], []), channel="slack")
    harness.publish(payload={"text": "hi"})
    for _ in range(4):
        harness.drain()
        harness.pass_time("7 hours")
    assert (len(service.requests), harness.states()) == (3, {"exhausted": 1})


@pytest.mark.parametrize("text", [TEXT, "😀" * 30_000])
def test_teams_gets_an_adaptive_card_within_its_size(harness, service, text):
    path = "/workflows/1a2b/triggers/manual/paths/invoke?api-version=2016-06-01&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig=Zx-9_k"

    def answer(request):
        message = as_json(request)
        if len(request.body) > 28 * 1024 or message["type"] != "message":
            return Reply(400)
        for attachment in message["attachments"]:
            card = attachment["content"]
            if (attachment["contentType"], card["type"]) != (
                "application/vnd.microsoft.card.adaptive",
                "AdaptiveCard",
            ):
                return Reply(400)
            service.shown += [run["text"] for block in card["body"] for run in block["inlines"]]
        return Reply(202)

    service.handlers[path] = answer
    recipe(harness, "teams")
    harness.subscribe(address=service.url(path), channel="teams")
    harness.publish(payload={"text": text})
    assert harness.drain()["delivered"] == 1
    assert service.shown == ["order:1", text if len(text) < 2000 else text[:1997] + "..."]


@pytest.fixture
def twilio(service, connections):
    def error(status, code, message):
        body = {
            "code": code,
            "message": message,
            "more_info": f"https://www.twilio.com/docs/errors/{code}",
            "status": status,
        }
        return Reply(status, {"Content-Type": "application/json"}, json.dumps(body).encode())

    def answer(request):
        if request.headers.get("authorization") != "Basic " + b64encode(f"{SID}:{TOKEN}".encode()).decode():
            return error(401, 20003, "Authenticate")
        is_form = request.headers["content-type"] == "application/x-www-form-urlencoded"
        form = {key: value for key, (value,) in parse_qs(request.body.decode()).items()} if is_form else {}
        for key, code in (("To", 21211), ("From", 21212)):
            if not re.fullmatch(r"\+[1-9][0-9]{7,14}", form.get(key, "")):
                return error(400, code, f"Invalid '{key}' Phone Number")
        if not 0 < len(form.get("Body", "")) <= 1600:
            return error(400, 21617, "The body is empty or too long")
        service.shown.append((form["To"], form["Body"]))
        return Reply(201, body=b'{"status": "queued"}')

    service.handlers[f"/2010-04-01/Accounts/{SID}/Messages.json"] = answer
    connections["twilio"] = Login("127.0.0.1", service.port, SID, TOKEN)
    return service


@pytest.mark.parametrize("text", [TEXT, "x" * 1603])
def test_twilio_gets_a_form_with_the_subscribers_number(harness, twilio, text):
    recipe(harness, "sms")
    harness.subscribe(address="+14155550123", channel="sms")
    harness.publish(payload={"text": text})
    assert harness.drain()["delivered"] == 1
    assert twilio.shown == [("+14155550123", text if len(text) < 1600 else text[:1597] + "...")]


def test_bad_numbers_hold_up_no_good_one(harness, twilio):
    recipe(harness, "sms", rate=None, concurrency=1)
    for n in range(25):
        harness.subscribe(f"bad {n}", "12", topic="bad", channel="sms")
    harness.publish("first", payload={"text": "hi"}, topic="bad")
    harness.drain()
    harness.subscribe(address="+14155550123", channel="sms")
    harness.publish(payload={"text": "hi"})
    harness.drain()
    assert harness.states() == {"pending": 25, "delivered": 1}
    assert "21211" in harness.delivery(subscriber="bad 0")["reason"]


def test_a_wrong_token_finishes_no_sms(harness, twilio, connections):
    connections["twilio"] = Login("127.0.0.1", twilio.port, SID, "wrong")
    recipe(harness, "sms", rate=None)
    harness.subscribe(address="+14155550123", channel="sms")
    harness.conn.execute(
        """select daybook.publish(n::text, 1, 't', '{"text": "hi"}', topic => 'orders') from generate_series(1, 30) n"""
    )
    harness.drain()
    assert harness.states() == {"pending": 30}
    assert SID not in whole_ledger(harness)
