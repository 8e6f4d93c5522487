"""The programs that are measured, installed on first use, and how a process is read."""

import contextlib
import functools
import json
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

BENCH = Path(__file__).resolve().parent.parent
CACHE = Path.home() / ".cache" / "chatstorm-bench"
CHATSTORM = Path("chatstorm")

Command = list[str | Path]


@functools.cache
def build(*target: str) -> Path:
    subprocess.run(["cargo", "build", "--quiet", "--release", *target], cwd=BENCH.parent, check=True)
    return BENCH.parent / "target" / "release"


@functools.cache
def compiled(name: str) -> Path:
    CACHE.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cc", "-O2", "-o", CACHE / name, BENCH / f"{name}.c"], check=True)
    return CACHE / name


def node(script: str) -> Command:
    if not (BENCH / "node_modules").exists():
        subprocess.run(["npm", "ci", "--silent"], cwd=BENCH, check=True)
    return ["node", BENCH / "peers" / script]


def k6(script: str, verb: str = "run") -> Command:
    program = shutil.which("k6") or CACHE / "k6" / "bin" / "k6"
    if not Path(program).exists():
        create: Command = ["micromamba", "create", "-yq", "-p", CACHE / "k6"]
        subprocess.run([*create, "-c", "conda-forge", "--override-channels", "k6"], check=True)
    quiet = ["--no-usage-report"] if verb == "run" else []
    return [program, verb, "--quiet", *quiet, "--address", "127.0.0.1:0", BENCH / "peers" / script]


def wrk() -> str:
    return shutil.which("wrk") or sys.exit("wrk is missing: apt-get install wrk")


def chatstorm(scenario: str, url: str, out: str, **params: object) -> Command:
    settings = [f"--set={key}={value}" for key, value in params.items()]
    return [CHATSTORM, "run", BENCH / scenario, "--target", url, "--out", out, *settings]


def only_run(out: str) -> Any:
    return json.loads(Path(out, "result.json").read_text())["runs"][0]


def lateness_us(out: str) -> float:
    """How late steps started, at p99."""
    return float(max(worker["steps"]["p99_us"] for worker in only_run(out)["generator"]["lag"]))


@contextlib.contextmanager
def relay() -> Iterator[int]:
    """A fresh relay on loopback, and its port. It ends by itself should this script be killed."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port: int = probe.getsockname()[1]
    process = subprocess.Popen([compiled("relay"), str(port), "120"])
    try:
        time.sleep(0.1)
        yield port
    finally:
        process.kill()
        process.wait()


def cpu_us(pid: int) -> float:
    """Of all its threads, in the kernel too."""
    return time.clock_gettime_ns(~pid << 3 | 2) / 1e3  # the id of that process's CPU clock


def rss_kib(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0])
