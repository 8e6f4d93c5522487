#!/bin/sh
# A homeserver that talks to no other, with open registration and no rate limits to speak of.
set -eu
unlimited='{ per_second: 1000, burst_count: 1000 }'
cat > synapse.yaml <<END
server_name: localhost
report_stats: false
trusted_key_servers: []
federation_domain_whitelist: []
listeners: [{ port: $PORT, bind_addresses: [127.0.0.1], type: http, resources: [{ names: [client], compress: true }] }]
database: { name: sqlite3, args: { database: ":memory:" } }
media_store_path: media
signing_key_path: signing.key
macaroon_secret_key: test
bcrypt_rounds: 4
enable_registration: true
enable_registration_without_verification: true
rc_message: $unlimited
rc_registration: $unlimited
rc_login: { address: $unlimited, account: $unlimited }
rc_room_creation: $unlimited
rc_joins: { local: $unlimited }
rc_joins_per_room: $unlimited
END
echo "ed25519 test $(head -c 32 /dev/urandom | base64 | tr -d =)" > signing.key
exec "$PARTS-synapse/bin/python" -m synapse.app.homeserver -c synapse.yaml
