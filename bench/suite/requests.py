"""Back-to-back HTTP requests to the relay, on 64 connections."""

import json
import os
import re
import subprocess
import tempfile

from . import tools

CONNECTIONS = 64
SECONDS = 3


def command(tool: str, url: str, out: str) -> tools.Command:
    if tool == "wrk":
        return [tools.wrk(), "-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}s", url]
    if tool == "k6":
        return tools.k6("requests.k6.js")
    if tool == "front end":
        program = tools.build("--example", "http_only") / "examples" / "http_only"
        sizes = [f"--set=users={CONNECTIONS}", f"--set=duration={SECONDS}s"]
        return [program, "run", "shop", "--target", url.removesuffix("/item"), "--out", out, *sizes]
    if tool == "goose":
        program = tools.build("--example", "goose_peer") / "examples" / "goose_peer"
        load = [f"--users={CONNECTIONS}", "--increase-rate=100000", f"--run-time={SECONDS}", "--no-reset-metrics"]
        return [program, f"--host={url}", *load, "--no-telnet", "--no-print-metrics", "--quiet"]
    return tools.chatstorm("requests.yaml", url, out, connections=CONNECTIONS, duration=f"{SECONDS}s")


def cpu(tool: str) -> float:
    """The whole process's CPU, start-up and report included, over its requests."""
    with tools.relay() as port, tempfile.TemporaryDirectory() as out:
        url = f"http://127.0.0.1:{port}/item"
        environment = os.environ | {"URL": url, "CONNECTIONS": str(CONNECTIONS), "SECONDS": str(SECONDS)}
        arguments = command(tool, url, out)
        before = os.times()
        printed = subprocess.run(arguments, env=environment, cwd=out, capture_output=True, text=True, check=True).stdout
        after = os.times()
        if tool in ("chatstorm", "front end"):
            requests = tools.only_run(out)["traffic"]["requests"]
        elif tool == "wrk":
            requests = re.findall(r"(\d+) requests in", printed)[0]
        else:
            requests = json.loads(printed.splitlines()[-1])["requests"]
    seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return seconds * 1e6 / int(requests)


def through_goose(tool: str) -> float:
    """A Goose test under chatstorm's front end, beside Goose by itself."""
    return cpu("front end" if tool == "chatstorm" else tool)
