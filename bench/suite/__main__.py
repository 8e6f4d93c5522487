"""Measures chatstorm beside its peers, in alternating rounds. Exit 1 means a missed goal."""

import argparse
import functools
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from . import commands, delivery, files, growth, hub, requests, tools


class Row(NamedTuple):
    unit: str
    measure: Callable[[str], float]
    # The least that each peer's figure, divided by chatstorm's, may be. 0 is shown only.
    goals: dict[str, float]
    # For a row with no peer: the most that chatstorm's figure may be.
    limit: float = float("inf")


# So much at a time that the workers, and not the relay, set the pace.
FLOOD = delivery.Load(listeners=500, rounds=8, burst=1000, interval_ms=300)

ROWS = {
    "steady": Row("CPU us per delivery", delivery.steady, {"node": 2, "k6": 6, "floor": 1 / 1.25}),
    "burst": Row("CPU us per delivery", delivery.burst, {"node": 4, "k6": 60, "floor": 0}),
    "memory": Row("KiB per listener", delivery.memory, {"node": 2, "k6": 12}),
    "http": Row("CPU us per request", requests.cpu, {"goose": 2, "k6": 7, "wrk": 1 / 1.5}),
    "goose": Row("CPU us per request", requests.through_goose, {"goose": 0}),
    "timer": Row("us late at p99", commands.lateness, {}, limit=300),
    "latency": Row("us reported as the median", delivery.median, {"kernel": 1 / 1.1, "node": 0, "k6": 0}),
    "check": Row("ms to validate", commands.check, {"k6": 3}),
    "start": Row("ms to the first connection", commands.start, {"k6": 3}),
}
for protocol in ("socketio", "phoenix", "actioncable", "signalr", "graphql-ws", "stomp", "mqtt", "nats", "sse"):
    measure = functools.partial(hub.cpu, hub.Load(protocol=protocol))
    ROWS[protocol] = Row("CPU us per delivery", measure, {"node": 3, "bare": 1 / 1.3})
for name, unit, load in (
    ("tls", "delivery", hub.Load(mode="tls")),
    ("deflate", "delivery", hub.Load(mode="deflate", users=200)),
    ("megabyte", "delivery", hub.Load(users=10, size=1_000_000, interval_ms=100)),
    ("rooms", "delivery", hub.Load(job="rooms", users=6000, room_size=3, interval_ms=1000)),
    ("send", "send", hub.Load(job="send")),
    ("send-together", "send", hub.Load(job="send", together=True)),
    ("ask-together", "question and answer", hub.Load(job="ask", interval_ms=100, together=True)),
    ("ask", "question and answer", hub.Load(job="ask", interval_ms=100)),
):
    ROWS[name] = Row(f"CPU us per {unit}", functools.partial(hub.cpu, load), {"node": 0})
ROWS["send-timing"] = Row("us off at p99", functools.partial(hub.off_schedule, hub.Load(job="send")), {"node": 0})
for name, crowd in (("100-users", delivery.Load(100, 100, 1, 20)), ("18000-users", delivery.Load(18_000, 8, 1, 400))):
    ROWS[name] = Row("CPU us per delivery", functools.partial(delivery.cpu, crowd), {"node": 0})
# chatstorm beside itself at a tenth of the size. Rounds differ by about a fifth.
ROWS |= {
    "more-users": Row("CPU us per delivery", growth.users, {"tenth": 1 / 1.2}),
    "more-messages": Row("CPU us per delivery", growth.messages, {"tenth": 1 / 1.2}),
    "more-rooms": Row("CPU us per delivery", growth.rooms, {"tenth": 1 / 1.2}),
    "longer": Row("KiB resident at the end", growth.duration, {"tenth": 1 / 1.2}),
    "two-threads": Row("CPU us per delivery", functools.partial(growth.threads, delivery.STEADY), {"one": 1}),
    "two-busy-threads": Row("CPU us per delivery", functools.partial(growth.threads, FLOOD), {"one": 1}),
    "check-data": Row("ms", files.check, {"tenth": 1 / 12}),
    "import": Row("ms", files.recording, {"tenth": 1 / 12}),
    "fixture": Row("ms", files.fixture, {"tenth": 1 / 12}),
    "report": Row("ms", files.report, {"minute": 1 / 2}),
    "compare": Row("ms", files.compare, {"minute": 1 / 2}),
}


def compare(name: str, rounds: int, peers: list[str] | None) -> bool:
    """Prints every round, and returns whether the row's goals hold."""
    row = ROWS[name]
    goals = {peer: goal for peer, goal in row.goals.items() if peers is None or peer in peers}
    figures: dict[str, list[float]] = {tool: [] for tool in [*goals, "chatstorm"]}
    for round_ in range(rounds):
        for tool in reversed(figures) if round_ % 2 else figures:
            figures[tool].append(row.measure(tool))
    ours = statistics.median(figures["chatstorm"])
    print(f"{name}: {row.unit}")
    holds = True
    for tool, each in figures.items():
        median = statistics.median(each)
        met = median / ours >= goals[tool] if tool in goals else ours <= row.limit
        holds &= met
        ratio = f"{median / ours:6.2f}x ours" if tool in goals else " " * 12
        rounds_text = " ".join(f"{figure:.3g}" for figure in each)
        print(f"  {tool:10} {median:9.3f}  {ratio}  {'' if met else 'MISSED  '}rounds: {rounds_text}", flush=True)
    return holds


def main() -> int:
    parser = argparse.ArgumentParser(prog="side-by-side", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; by default all")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peers", nargs="*", help="only these peers")
    parser.add_argument("--binary", type=Path, help="a chatstorm to measure, in place of a fresh release build")
    arguments = parser.parse_args()
    for unknown in set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row {unknown}")
    tools.CHATSTORM = arguments.binary or tools.build("--bin", "chatstorm") / "chatstorm"
    verdicts = [compare(name, arguments.rounds, arguments.peers) for name in arguments.rows or ROWS]
    return 0 if all(verdicts) else 1


sys.exit(main())
