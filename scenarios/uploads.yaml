name: uploads
about: Large files pass through the server to an object store, held whole or streamed, while others chat.
params:
  uploaders: 10
  files: 3
  megabytes: 100
  bystanders: 10
  design: buffered
  s3: "" # http://KEY:SECRET@HOST:PORT/BUCKET, in place of a folder
variants:
  buffered: { design: buffered }
  streamed: { design: streamed }
target:
  reference: chat
  uploads: "{{ design }}"
  users: "{{ uploaders + bystanders }}"
  rooms: 0
  s3: "{{ s3 }}"
scrape:
  url: /metrics
  every: 100ms
  series:
    memory: process_resident_memory_bytes
    lag: event_loop_lag_seconds
    stored: chat_uploaded_bytes_total
groups:
  uploaders:
    users: "{{ uploaders }}"
    headers: { X-User: "{{ user.id }}" }
    steps:
      - barrier: ready
      - every: 2s
        times: "{{ files }}"
        together: true
        steps:
          - post: /files
            name: upload
            random_bytes: "{{ megabytes }}MB"
            timeout: 2m
            save: { url: $.url }
          - delete: "{{ url }}"
  bystanders:
    users: "{{ bystanders }}"
    headers: { X-User: "{{ user.id }}" }
    steps:
      - connect: /ws
      - expect: { type: hello }
      - listen: everyone
      - barrier: ready
      - every: 100ms
        for: "{{ 2 * files }}s"
        steps:
          - send: { type: post, room: 0, text: "{{ stamp('everyone') }}" }
headlines:
  server memory: server.memory.max
  bystanders' p99: delivery.p99
  upload p50: upload.p50
gates:
  - server.stored.total == {{ uploaders * files * megabytes }}MB
  # A few 5 MiB parts for each upload, however large the files are.
  - streamed.server.memory.max < {{ 100 + 25 * uploaders }}MB
