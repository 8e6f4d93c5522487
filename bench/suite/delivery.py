"""One speaker and many listeners on the relay: CPU, memory, and the latency that each tool reports."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

from . import tools

UPGRADE = b"GET / HTTP/1.1\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n"


class Load(NamedTuple):
    listeners: int
    rounds: int
    burst: int
    interval_ms: int
    flags: tuple[str, ...] = ()


class Seen(NamedTuple):
    cpu_us_per_delivery: float
    rss_kib: int
    median_us: int


def command(tool: str, url: str, load: Load, out: str) -> tools.Command:
    if tool in ("floor", "kernel"):
        return [tools.compiled("floor")]
    if tool == "node":
        return tools.node("broadcast.node.cjs")
    if tool == "k6":
        return tools.k6("broadcast.k6.js")
    sizes = {"listeners": load.listeners, "rounds": load.rounds, "burst": load.burst}
    return [*tools.chatstorm("broadcast.yaml", url, out, **sizes, interval=f"{load.interval_ms}ms"), *load.flags]


def observe(tool: str, load: Load) -> Seen:
    """The CPU clock is read in the quiet before two sends, which leaves start-up and reporting out."""
    warm, last = load.rounds // 4, load.rounds - 1
    with (
        tools.relay() as port,
        socket.create_connection(("127.0.0.1", port), timeout=60) as watcher,
        tempfile.TemporaryDirectory() as out,
    ):
        url = f"ws://127.0.0.1:{port}/"
        settings = {
            "URL": url,
            "SCAN": 1,
            "TIMED": int(tool == "kernel"),
            "LISTENERS": load.listeners,
            "MESSAGES": load.rounds * load.burst,
            "BURST": load.burst,
            "INTERVAL_MS": load.interval_ms,
        }
        environment = os.environ | {name: str(value) for name, value in settings.items()}
        watcher.sendall(UPGRADE)
        watcher.recv(1024)
        arguments = command(tool, url, load, out)
        with subprocess.Popen(arguments, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            watcher.recv(1024)
            first_send, readings = time.monotonic(), []
            for send in (warm, last):
                time.sleep(max(0, first_send + (send - 0.15) * load.interval_ms / 1e3 - time.monotonic()))
                readings.append(tools.cpu_us(process.pid))
            rss_kib, printed = tools.rss_kib(process.pid), process.communicate(timeout=60)[0]
        if tool == "chatstorm":
            run = tools.only_run(out)
            figures = run["delivery"] | run["latency"]["delivery"]
        else:
            figures = json.loads(printed.splitlines()[-1])
    per_round = load.listeners * load.burst
    if figures["delivered"] != per_round * load.rounds:
        sys.exit(f"{tool} received {figures['delivered']} of {per_round * load.rounds}")
    return Seen((readings[1] - readings[0]) / (per_round * (last - warm)), rss_kib, figures["p50_us"])


STEADY = Load(listeners=1000, rounds=60, burst=1, interval_ms=50)


def cpu(load: Load, tool: str) -> float:
    return observe(tool, load).cpu_us_per_delivery


def steady(tool: str) -> float:
    return cpu(STEADY, tool)


def median(tool: str) -> float:
    return observe(tool, STEADY._replace(rounds=30)).median_us


def burst(tool: str) -> float:
    # k6 needs longer to catch up between bursts.
    return cpu(Load(1000, 6, 50, 1500 if tool == "k6" else 400), tool)


def memory(tool: str) -> float:
    few, many = (observe(tool, Load(listeners, 3, 1, 700)).rss_kib for listeners in (1000, 10_000))
    return (many - few) / 9000
