#!/bin/sh
# Web STOMP, with the guest user that RabbitMQ starts with.
set -eu
cat > rabbitmq.conf <<END
listeners.tcp = none
stomp.listeners.tcp = none
web_stomp.tcp.ip = 127.0.0.1
web_stomp.tcp.port = $PORT
distribution.listener.interface = 127.0.0.1
END
echo '[rabbitmq_web_stomp].' > plugins
export HOME="$PWD" ERL_EPMD_PORT="$PORT2" ERL_EPMD_ADDRESS=127.0.0.1 RABBITMQ_DIST_PORT="$PORT3" \
    RABBITMQ_NODENAME=test@localhost RABBITMQ_CONFIG_FILE="$PWD/rabbitmq.conf" \
    RABBITMQ_ENABLED_PLUGINS_FILE="$PWD/plugins" RABBITMQ_MNESIA_BASE="$PWD/db" \
    RABBITMQ_LOG_BASE="$PWD/logs" RUNNING_UNDER_SYSTEMD=true
# Started here, it ends with us. Erlang would otherwise leave one behind as a daemon.
setpriv --pdeathsig KILL epmd &
until epmd -names; do sleep 0.1; done
exec "$(dpkg -L rabbitmq-server | grep 'rabbitmq/bin/rabbitmq-server$')"
