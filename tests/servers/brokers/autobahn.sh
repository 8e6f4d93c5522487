#!/bin/sh
# Autobahn's server, with every case. It has no option for the address that it listens on.
set -eu
printf '{ "url": "ws://127.0.0.1:%s", "outdir": "reports", "cases": ["*"] }' "$PORT" >spec.json
exec "$PARTS-autobahn/bin/python" -c '
from autobahntestsuite import fuzzing, wstest
listen = fuzzing.listenWS
fuzzing.listenWS = lambda factory, context: listen(factory, context, interface="127.0.0.1")
wstest.run()
' --mode fuzzingserver --spec spec.json --webport 0
