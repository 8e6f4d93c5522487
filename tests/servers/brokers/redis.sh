#!/bin/sh
# Where the workers of a run meet.
exec redis-server --bind 127.0.0.1 --port "$PORT" --save ""
