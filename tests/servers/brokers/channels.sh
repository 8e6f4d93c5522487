#!/bin/sh
# Django Channels, served by Daphne.
set -eu
export PYTHONDONTWRITEBYTECODE=1
PYTHONPATH="$(dirname "$0")" exec "$PARTS-django/bin/daphne" -v 0 -b 127.0.0.1 -p "$PORT" channels_chat:application
