#!/bin/sh
# Event streams and long polls on PORT, and HTTP/2 on PORT2, which retires connections early.
set -eu
cat > nginx.conf <<END
load_module $(dpkg -L libnginx-mod-nchan | grep '\.so$');
user $(id -un) $(id -gn);
daemon off;
pid nginx.pid;
error_log stderr;
events {}
http {
  access_log off;
  client_body_temp_path body; proxy_temp_path body; fastcgi_temp_path body;
  uwsgi_temp_path body; scgi_temp_path body;
  server {
    listen 127.0.0.1:$PORT;
    listen 127.0.0.1:$PORT2 http2;
    http2_max_concurrent_streams 4;
    keepalive_requests 7;
    nchan_message_buffer_length 1000;
    nchan_eventsource_ping_interval 1;
    nchan_eventsource_ping_event "";
    nchan_eventsource_ping_comment "ping";
    location ~ ^/pub/(\w+)$ { nchan_publisher; nchan_channel_id \$1; }
    location ~ ^/sub/(\w+)$ { nchan_subscriber; nchan_channel_id \$1; }
    location ~ ^/brief/(\w+)$ { nchan_subscriber; nchan_channel_id \$1; nchan_subscriber_timeout 1; }
    location /private { return 401 "bad token: \$http_authorization"; }
    location /secret { return 403 "not your channel"; }
  }
}
END
exec nginx -p "$PWD" -e stderr -c nginx.conf
