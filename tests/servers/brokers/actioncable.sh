#!/bin/sh
set -eu
cp "$(dirname "$0")/actioncable.ru" config.ru
exec puma -e production -b "tcp://127.0.0.1:$PORT" config.ru
