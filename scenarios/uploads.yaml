name: uploads
about: Large files pass through the server while others chat. Whether each is stored whole, and what they cost everyone else.
needs: [login, connect, { create_room: room }, join, listen, post, { upload: file }, { download: downloaded }]
params:
  size: small
  uploaders: "{{ {'small': 4, 'full': 10}[size] }}"
  files: 3
  megabytes: "{{ {'small': 10, 'full': 100}[size] }}"
  bystanders: "{{ {'small': 5, 'full': 10}[size] }}"
  chatter: 100ms # between a bystander's messages
  max_bystander_p99: 250ms
setup:
  - do: login
  - do: connect
  - { do: create_room, args: { name: "{{ run.id }}-uploads" } }
groups:
  uploaders:
    users: "{{ uploaders }}"
    setup: [do: login]
    steps:
      - every: 2s
        times: "{{ files }}"
        together: true
        steps:
          - { do: upload, name: upload, timeout: 2m, args: { bytes: "{{ (megabytes * 1000000) | int }}" } }
          # A reply that is saved from may have 64 MiB.
          - if: round == files - 1 and megabytes <= 64
            steps:
              - { do: download, name: download, timeout: 2m, args: &file { file: "{{ file }}" } }
              - assert: downloaded | int == (megabytes * 1000000) | int
                message: a file of {{ (megabytes * 1000000) | int }} bytes came back with {{ downloaded }}
          - { do: delete_file, args: *file, if: "'delete_file' in actions" }
  bystanders:
    users: "{{ bystanders }}"
    setup:
      - do: login
      - do: connect
      - { do: join, args: &room { room: "{{ setup.room }}" } }
      - { do: listen, args: *room }
    steps:
      - every: "{{ chatter }}"
        for: "{{ 2 * files }}s"
        steps: [{ do: post, args: { <<: *room, text: "{{ stamp(setup.room) }}" } }]
headlines:
  bystanders' p99: delivery.p99
  upload p50: upload.p50
budgets:
  damaged files:
    gate: errors.check == 0
    means: A file comes back with another size than it was sent with.
    cure: Answer an upload only once the store has its last part.
  bystanders' p99:
    gate: delivery.p99 <= {{ max_bystander_p99 }}
    means: Uploads hold up other people's messages.
    cure: Pass each file on to the store in parts as it arrives, and never copy, hash or write a whole one on the event loop.
gates:
  - errors.total == errors.check

reference:
  include: reference
  params:
    size: full
    design: buffered
    s3: "" # http://KEY:SECRET@HOST:PORT/BUCKET, in place of a folder
  variants:
    buffered: { design: buffered }
    streamed: { design: streamed }
  over_budget: { buffered: bystanders' p99 }
  target:
    reference: chat
    uploads: "{{ design }}"
    users: "{{ uploaders + bystanders + 1 }}"
    rooms: 0
    s3: "{{ s3 }}"
  scrape:
    url: /metrics
    every: 100ms
    series:
      memory: process_resident_memory_bytes
      lag: event_loop_lag_seconds
      stored: chat_uploaded_bytes_total
  headlines:
    server memory: server.memory.max
  gates:
    - server.stored.total == {{ uploaders * files * megabytes }}MB
    # A few 5 MiB parts for each upload, however large the files are.
    - streamed.server.memory.max < {{ 100 + 25 * uploaders }}MB
