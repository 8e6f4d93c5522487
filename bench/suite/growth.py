"""Whether cost grows faster than the work. Each takes "tenth" for the smaller of its two sizes."""

from . import delivery, hub
from .delivery import Load


def scale(tool: str) -> int:
    return 1 if tool == "tenth" else 10


def users(tool: str) -> float:
    return delivery.cpu(Load(1000 * scale(tool), 10, 1, 250), "chatstorm")


def messages(tool: str) -> float:
    return delivery.cpu(Load(500, 8 * scale(tool), 1, 250 // scale(tool)), "chatstorm")


def rooms(tool: str) -> float:

    return hub.cpu(
        hub.Load(job="rooms", users=600 * scale(tool), room_size=3, interval_ms=100 * scale(tool)), "chatstorm"
    )


def duration(tool: str) -> float:
    return delivery.observe("chatstorm", Load(200, 40 * scale(tool), 10, 20)).rss_kib


def threads(load: Load, tool: str) -> float:
    return delivery.cpu(load._replace(flags=(f"--threads={1 if tool == 'one' else 2}",)), "chatstorm")
