"""Commands on large files. Each takes the name of a smaller size in place of a peer's."""

import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from . import tools

FOLDER = tempfile.TemporaryDirectory()
HERE = Path(FOLDER.name)
MAX_PAGE_BYTES = 3_000_000


def milliseconds(*arguments: str | Path) -> float:
    started = time.perf_counter()
    subprocess.run([tools.CHATSTORM, *arguments], cwd=HERE, capture_output=True, check=True)
    return (time.perf_counter() - started) * 1e3


def check(size: str) -> float:
    """A data file of a million rows."""
    rows = 100_000 if size == "tenth" else 1_000_000
    lines = (f"user{row},pw-{row},room{row % 999}\n" for row in range(rows))
    (HERE / "users.csv").write_text("name,password,room\n" + "".join(lines))
    group = {"users": rows, "data": "users.csv", "steps": [{"get": "/{{ row.name }}"}]}
    (HERE / "data.yaml").write_text(json.dumps({"target": "http://localhost", "groups": {"all": group}}))
    return milliseconds("check", "data.yaml")


def recording(size: str) -> float:
    """A recording of 100 MB, in which each request uses an id from the reply before."""

    def entry(n: int) -> object:
        reply = {"next": f"cursor-{n + 1:012}", "items": [{"id": n * 99 + i, "text": "words " * 14} for i in range(80)]}
        return {
            "startedDateTime": f"2026-01-01T{n // 3600:02}:{n // 60 % 60:02}:{n % 60:02}.000Z",
            "time": 5,
            "request": {"method": "GET", "url": f"http://localhost/items?after=cursor-{n:012}", "headers": []},
            "response": {
                "status": 200,
                "headers": [],
                "content": {"mimeType": "application/json", "text": json.dumps(reply)},
            },
        }

    entries = [entry(n) for n in range(1070 if size == "tenth" else 10_700)]
    (HERE / "visit.har").write_text(json.dumps({"log": {"version": "1.2", "entries": entries}}))
    return milliseconds("import", "visit.har")


def fixture(size: str) -> float:
    """The chat service's first start, with a million messages."""
    messages = 100_000 if size == "tenth" else 1_000_000
    serve: tools.Command = [
        tools.CHATSTORM,
        "serve",
        "chat",
        "--port=0",
        f"--set=messages={messages}",
        "--until-stdin-closes",
    ]
    with tempfile.TemporaryDirectory() as cache:
        environment, pipe, started = os.environ | {"CHATSTORM_CACHE": cache}, subprocess.PIPE, time.perf_counter()
        with subprocess.Popen(serve, env=environment, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as service:
            if not (service.stdout and service.stdout.readline()):
                sys.exit("the chat service did not start")
            return (time.perf_counter() - started) * 1e3


@functools.cache
def result(size: str) -> Path:
    """Three rounds, of a minute or of a day each."""
    with tools.relay() as port:
        run = tools.chatstorm("broadcast.yaml", f"ws://127.0.0.1:{port}", str(HERE), listeners=10, rounds=2)
        subprocess.run([*run, "--rounds=3"], capture_output=True, check=True)
    lengthen = tools.build("--example", "lengthen") / "examples" / "lengthen"
    path, seconds = HERE / f"{size}.json", "60" if size == "minute" else "86400"
    path.write_bytes(subprocess.run([lengthen, HERE / "result.json", seconds], capture_output=True, check=True).stdout)
    return path


def report(size: str) -> float:
    elapsed = milliseconds("report", result(size), "--out", "page")
    if (HERE / "page" / "report.html").stat().st_size > MAX_PAGE_BYTES:
        sys.exit("the page is over 3 MB")
    return elapsed


def compare(size: str) -> float:
    return milliseconds("compare", result(size), result(size), "--out", "comparison")
