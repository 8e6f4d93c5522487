#!/bin/sh
# Anyone may use any subject but `secret`. A client that answers no ping is dropped in 3 seconds.
set -eu
cat > nats.conf <<END
listen: 127.0.0.1:$PORT2
websocket { listen: "127.0.0.1:$PORT", no_tls: true, compression: true }
ping_interval: "500ms"
ping_max: 4
max_payload: 200000
no_auth_user: guest
authorization { users: [
  { user: ann, password: right }
  { user: guest, permissions: { publish: { deny: secret }, subscribe: { deny: secret } } }
] }
END
exec nats-server -c nats.conf
