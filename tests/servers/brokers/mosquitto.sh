#!/bin/sh
# Anyone may use any topic but `secret`.
set -eu
cat > access.json <<END
{
  "defaultACLAccess": {
    "publishClientSend": true, "publishClientReceive": true, "subscribe": true, "unsubscribe": true
  },
  "clients": [{ "username": "ann", "disabled": true }],
  "anonymousGroup": "all",
  "groups": [{ "groupname": "all", "roles": [{ "rolename": "guest" }] }],
  "roles": [{ "rolename": "guest", "acls": [
    { "acltype": "subscribeLiteral", "topic": "secret", "allow": false },
    { "acltype": "publishClientSend", "topic": "secret", "allow": false }
  ] }]
}
END
cat > mosquitto.conf <<END
user $(id -un)
allow_anonymous true
log_type all
plugin $(dpkg -L mosquitto | grep 'dynamic_security.so$')
plugin_opt_config_file access.json
listener $PORT2 127.0.0.1
listener $PORT 127.0.0.1
protocol websockets
socket_domain ipv4
END
exec mosquitto -c mosquitto.conf
