# The bundled chat service: chatstorm serve chat --port 8080 --set users=20000
target: http://127.0.0.1:8080
params: { count_at: $.likes.length }
headers: { X-User: "{{ user.id }}" }
actions:
  login: []
  connect:
    # Searching for text is cheaper than reading each frame's fields.
    - { connect: /ws, fail_on: '"type":"error"', may_close: "{{ args.may_close | default(false) }}" }
    - expect: { type: hello }
  create_room:
    - { post: /rooms, json: { name: "{{ args.name }}" }, save: { room: $.id } }
  join:
    - put: /rooms/{{ args.room }}/membership
  leave:
    - delete: /rooms/{{ args.room }}/membership
  listen:
    - listen: "{{ args.room }}"
  post:
    - { post: "/rooms/{{ args.room }}/messages", json: { text: "{{ args.text }}" }, save: { message: $.id } }
  history:
    - { get: "/rooms/{{ args.room }}/messages?limit={{ args.count }}", audit: history }
  create_poll:
    - post: /rooms/{{ args.room }}/polls
      json: { question: Where shall we have lunch?, options: "{{ args.options }}" }
      save: { poll: $.id }
  vote:
    - send: { type: vote, poll: "{{ args.poll }}", choice: "{{ args.choice }}" }
  watch_poll:
    - { watch: "{{ args.counter }}", at: "$.counts[{{ args.choice }}]" }
  like:
    - send: { type: like, message: "{{ args.message }}" }
  watch_likes:
    - { watch: "{{ args.counter }}", match: { type: likes }, at: "{{ count_at }}", from: "{{ args.from | default(0) }}" }
  mark_read:
    - post: /rooms/{{ args.room }}/read
  unread:
    - { get: /badges, save: { unread_rooms: $.rooms, unread_counts: $.counts } }
  # Needs --set search=words-or-trigrams.
  search:
    - { get: "/search?q={{ args.query }}", save: { found: "$.hits[*].text" } }
  upload:
    - { post: /files, random_bytes: "{{ args.bytes }}", save: { file: $.url } }
  download:
    - { get: "{{ args.file }}", save: { downloaded: { header: Content-Length } } }
  delete_file:
    - delete: "{{ args.file }}"
  # This list goes by status first, and shows what it is sorted by, so all of a page is checked.
  list_rooms:
    - get: /room-list?page={{ args.page }}
      save: { listed: "$.rooms[*].id", listings: $.rooms }
    - set: { by_post: "{{ listings | sort(attribute='last_post,id', reverse=true) }}" }
    - assert: >-
        listings == (by_post | selectattr('status', 'eq', 'new') | list
          + by_post | selectattr('status', 'eq', 'in-progress') | list
          + by_post | selectattr('status', 'eq', 'done') | list) | list
      message: page {{ args.page }} is not in order of status and then latest post
