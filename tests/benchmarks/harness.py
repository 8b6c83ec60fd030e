"""What every benchmark shares. A benchmark takes a Bench and yields Figures."""

import os
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from daybook.ledger.database import Database
from sandbox.postgres import Postgres
from sandbox.process import scratch

# Durable commits stay on. The rest is what a small production server would have.
SERVER_SETTINGS = {"shared_buffers": "2GB", "max_wal_size": "8GB", "checkpoint_timeout": "30min"}


@dataclass
class Figure:
    work: str
    ours: str
    against: str = ""
    result: str = ""
    goal: str = ""
    met: bool | None = None

    def row(self):
        verdict = "" if self.met is None else f": {'met' if self.met else 'missed'}"
        return f"| {self.work} | {self.ours} | {self.against} | {self.result} | {self.goal}{verdict} |"


def speedup(work, seconds, peer, peer_seconds, goal=None):
    ratio = peer_seconds / seconds
    figure = Figure(work, f"{seconds:.2f} s", f"{peer}: {peer_seconds:.2f} s", f"{ratio:.2f}x")
    if goal:
        figure.goal, figure.met = f"{goal:g}x", ratio >= goal
    return figure


def growth(work, large, small):
    """Of the `Usage` at the whole size, and at a tenth."""
    times = large.seconds / small.seconds
    return Figure(
        work,
        f"{large.seconds:.2f} s, {large.megabytes:.0f} MB",
        f"a tenth: {small.seconds:.2f} s, {small.megabytes:.0f} MB",
        f"{times:.1f} times as long",
        "at most 10, under 300 MB",
        times <= 10 and large.megabytes < 300,
    )


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


@dataclass
class Usage:
    seconds: float
    megabytes: float
    output: str


@dataclass
class Site:
    """A database and a daybook.yaml of their own."""

    database: Database
    folder: Path
    env: dict

    def configure(self, text):
        (self.folder / "daybook.yaml").write_text(textwrap.dedent(text))

    def start(self, *arguments):
        command = [Path(sys.executable).with_name("daybook"), *map(str, arguments)]
        return subprocess.Popen(command, env=self.env, stdout=subprocess.PIPE, text=True)

    def daybook(self, *arguments):
        """Runs the real command, start-up included."""
        started, peak = time.perf_counter(), [0]
        with self.start(*arguments) as process:
            threading.Thread(target=_watch_memory, args=[process.pid, peak], daemon=True).start()
            output = process.stdout.read()
        assert process.returncode == 0, output
        return Usage(time.perf_counter() - started, peak[0] / 1024, output)


def peak_kilobytes(pid):
    """getrusage would count this process too, since the child starts as a copy of it."""
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])


def _watch_memory(pid, peak):
    with suppress(OSError, IndexError):
        while True:
            peak[0] = peak_kilobytes(pid)
            time.sleep(0.05)


@dataclass
class Bench:
    server: Postgres
    scale: float

    def size(self, count):
        return max(1, round(count * self.scale))

    @contextmanager
    def site(self, template="template1", **env):
        name = self.server.create_database(template=template)
        try:
            with scratch("bench") as folder:
                ours = {"DAYBOOK_DSN": self.server.dsn(name), "DAYBOOK_CONFIG": str(folder / "daybook.yaml")}
                yield Site(Database(self.server.dsn(name)), folder, os.environ | ours | env)
        finally:
            self.server.drop_database(name)
