"""Loads on the hub: each protocol, TLS, deflate, large messages, small rooms, sending and asking."""

import json
import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

from . import tools

WARM_S, MEASURED_S, SPARE_S = 0.5, 1.2, 0.3
SELF_SIGNED = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem"


class Load(NamedTuple):
    job: str = "listen"
    protocol: str = "websocket"
    mode: str = "plain"
    users: int = 500
    room_size: int = 1
    size: int = 100
    interval_ms: int = 50
    together: bool = False

    @property
    def rounds(self) -> int:
        return round((WARM_S + MEASURED_S + SPARE_S) * 1000 / self.interval_ms)


class Seen(NamedTuple):
    cpu_us_per_frame: float
    off_schedule_p99_us: float


def command(tool: str, url: str, load: Load, out: str) -> tools.Command:
    params = {"users": load.users, "size": load.size, "rounds": load.rounds, "interval_ms": load.interval_ms}
    listening = {"protocol": load.protocol, "deflate": load.mode == "deflate"}
    talking = {"job": load.job, "room_size": load.room_size, "together": load.together}
    if tool == "node":
        return [*tools.node("clients.js"), json.dumps({"url": url} | params | listening | talking)]
    if load.job == "listen":
        return [*tools.chatstorm("listen.yaml", url, out, **params, **listening), "--insecure"]
    return tools.chatstorm("talk.yaml", url, out, **params, **talking)


def cpu(load: Load, tool: str) -> float:
    """CPU microseconds for each frame that the hub handled, once the load is steady."""
    if tool == "bare":
        return cpu(load._replace(protocol="websocket"), "chatstorm")
    return observe(load, tool).cpu_us_per_frame


def off_schedule(load: Load, tool: str) -> float:
    return observe(load, tool).off_schedule_p99_us


def observe(load: Load, tool: str) -> Seen:
    pipe = subprocess.PIPE
    with tempfile.TemporaryDirectory() as out:
        if load.mode == "tls":
            subprocess.run(["openssl", *SELF_SIGNED.split()], cwd=out, capture_output=True, check=True)
        serve = [*tools.node("../hub.js"), load.protocol, load.mode, out]
        with subprocess.Popen(serve, stdin=pipe, stdout=pipe, text=True) as hub:

            def ask() -> int:
                assert hub.stdin and hub.stdout
                print(file=hub.stdin, flush=True)
                return int(hub.stdout.readline())

            assert hub.stdout
            url = f"{'https' if load.mode == 'tls' else 'http'}://127.0.0.1:{int(hub.stdout.readline())}"
            environment = os.environ | {"NODE_TLS_REJECT_UNAUTHORIZED": "0"}
            with subprocess.Popen(command(tool, url, load, out), env=environment, stdout=pipe, stderr=pipe) as client:
                while ask() == 0 and client.poll() is None:
                    time.sleep(0.02)
                readings = []
                for pause in (WARM_S, MEASURED_S) if client.poll() is None else ():
                    time.sleep(pause)
                    readings.append((ask(), tools.cpu_us(client.pid)))
                printed, complaint = client.communicate(timeout=60)
            handled = ask()
        if client.returncode:
            sys.exit(f"{tool} failed on {load}:\n{(printed + complaint).decode()}")
        # chatstorm's own audit has checked that every frame came.
        if tool == "node":
            figures = json.loads(printed.splitlines()[-1])
            if load.job != "send" and figures["samples"] != handled:
                sys.exit(f"node took {figures['samples']} of {handled} frames of {load}")
            off_us = figures["off_p99_us"]
        else:
            off_us = tools.lateness_us(out)
    (frames_before, cpu_before), (frames, cpu_after) = readings
    return Seen((cpu_after - cpu_before) / (frames - frames_before), off_us)
