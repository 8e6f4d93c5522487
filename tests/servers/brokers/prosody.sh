#!/bin/sh
# XMPP over WebSocket, with the accounts u0 to u19. Rooms at `forgetful.localhost` keep no history.
set -eu
mkdir -p localhost/accounts
for id in $(seq 0 19); do
    echo 'return { ["password"] = "secret"; };' > "localhost/accounts/u$id.dat"
done
cat > prosody.cfg.lua <<END
run_as_root = true
pidfile = "$PWD/pid"
data_path = "$PWD"
certificates = "$PWD"
log = { warn = "*console" }
interfaces = { "127.0.0.1" }
http_interfaces = { "127.0.0.1" }
c2s_ports = { $PORT2 }
http_ports = { $PORT }
https_ports = {}
s2s_ports = {}
modules_enabled = { "roster", "saslauth", "disco", "ping", "websocket" }
modules_disabled = { "s2s", "s2s_auth_certs" }
authentication = "internal_plain"
c2s_require_encryption = false
allow_unencrypted_plain_auth = true
consider_websocket_secure = true
muc_room_locking = false
VirtualHost "localhost"
Component "rooms.localhost" "muc"
    max_history_messages = 200
    muc_room_default_history_length = 200
Component "forgetful.localhost" "muc"
    max_history_messages = 0
END
exec prosody -F --config "$PWD/prosody.cfg.lua"
