"""What the benchmarks of the scan and of the worker share."""

import json
import re
import resource
import socket
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from urllib.request import urlopen

import trustme

from daybook.ledger.database import scalar
from sandbox.process import LOOPBACK, free_port, program, running, scratch

CONFIG = "reminders:\n  channels:\n    webhook: {type: webhook, allow_networks: [127.0.0.0/8]}\n"
PAYLOAD = json.dumps({"status": "shipped", "note": "x" * 230})
ENDPOINTS = 50
ECHO_MODULE = "/usr/lib/nginx/modules/ngx_http_echo_module.so"  # comes with Debian's nginx-light


@dataclass
class Nginx:
    port: int
    urls: list[str]
    env: dict = field(default_factory=dict)
    """What a client needs to trust it."""

    @contextmanager
    def expecting(self, count):
        before = self.requests()
        yield
        assert self.requests() - before - 1 == count

    def requests(self):
        with urlopen(f"http://{LOOPBACK}:{self.port}/status") as status:
            return int(re.findall(rb"\d+", status.read())[3])


@contextmanager
def nginx(modules="", servers="", port=None):
    port = port or free_port()
    with scratch("nginx") as folder:
        temporary = " ".join(
            f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (folder / "nginx.conf").write_text(
            f"{modules} daemon off; master_process off; pid {folder}/pid; events {{ worker_connections 32000; }}"
            f"http {{ access_log off; keepalive_requests 1000000; {temporary} {servers}"
            f" server {{ listen {LOOPBACK}:{port} backlog=4096;"
            " location / { return 200; } location = /status { stub_status; } } }"
        )
        command = [program("nginx", "nginx"), "-e", "stderr", "-c", folder / "nginx.conf"]
        with running(command, folder / "log", port):
            yield Nginx(port, [f"http://{LOOPBACK}:{port}/hooks/{n}" for n in range(ENDPOINTS)])


@contextmanager
def slow_https(endpoints=1000, seconds=0.05):
    """Each endpoint has a port of its own, so no two share a connection. Each takes so long to answer."""
    # nginx and the peers inherit this.
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65_536), most_files))
    with ExitStack() as held:
        status_port, *ports = [
            held.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1]
            for _ in range(endpoints + 1)
        ]
    with scratch("tls") as folder:
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        authority.issue_cert(LOOPBACK).private_key_and_cert_chain_pem.write_to_path(folder / "site.pem")
        server = (
            f"server {{ {' '.join(f'listen {LOOPBACK}:{port} ssl;' for port in ports)} ssl_protocols TLSv1.3;"
            f" ssl_certificate {folder}/site.pem; ssl_certificate_key {folder}/site.pem;"
            f" location / {{ echo_sleep {seconds}; echo ok; }} }}"
        )
        with nginx(f"load_module {ECHO_MODULE};", server, status_port) as started:
            urls = [f"https://{LOOPBACK}:{port}/hook" for port in ports]
            yield Nginx(started.port, urls, {"SSL_CERT_FILE": str(folder / "ca.pem")})


@contextmanager
def shop(bench, config=CONFIG, **env):
    """Yields a site that has been scanned once, and a connection to it."""
    with bench.site(**env) as site, site.database.connect() as conn:
        site.configure(config)
        site.daybook("reminders", "scan")
        yield site, conn


def subscribe_each(conn, addresses, channel="webhook", topic="t"):
    """Subscriber n follows topic n."""
    conn.execute(
        t"select daybook.subscribe({topic}::text || n - 1, 's' || n - 1, {channel}, address)"
        t" from unnest({addresses}::text[]) with ordinality as a (address, n)"
    )


def publish(conn, count, topics, prefix="order:", topic="t"):
    conn.execute(
        t"select count(daybook.publish({prefix}::text || n, 1, 'order.shipped', {PAYLOAD}::jsonb,"
        t" topic => {topic}::text || mod(n, {topics}))) from generate_series(1, {count}::integer) n"
    )


def settle(conn):
    conn.execute("vacuum analyze")
    conn.execute("checkpoint")


def delivered(conn):
    return scalar(conn, "select count(*) from daybook.deliveries where state = 'delivered'")
