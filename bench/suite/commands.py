"""How quickly a tool gets going, and how exactly chatstorm keeps a schedule."""

import os
import socket
import subprocess
import tempfile
import time

from . import tools


def lateness(_: str) -> float:
    with tools.relay() as port, tempfile.TemporaryDirectory() as out:
        subprocess.run(tools.chatstorm("timer.yaml", f"ws://127.0.0.1:{port}", out), capture_output=True, check=True)
        return tools.lateness_us(out)


def check(tool: str) -> float:
    ours: tools.Command = [tools.CHATSTORM, "check", tools.BENCH / "broadcast.yaml"]
    arguments = tools.k6("broadcast.k6.js", "inspect") if tool == "k6" else ours
    started = time.perf_counter()
    subprocess.run(arguments, capture_output=True, check=True)
    return (time.perf_counter() - started) * 1e3


def start(tool: str) -> float:
    with socket.create_server(("127.0.0.1", 0)) as server, tempfile.TemporaryDirectory() as out:
        server.settimeout(30)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/item"
        arguments = tools.k6("requests.k6.js") if tool == "k6" else tools.chatstorm("first-connection.yaml", url, out)
        quiet = subprocess.DEVNULL
        started = time.perf_counter()
        with subprocess.Popen(arguments, env=os.environ | {"URL": url}, stdout=quiet, stderr=quiet):
            connection, _ = server.accept()
            elapsed = time.perf_counter() - started
            connection.close()
    return elapsed * 1e3
