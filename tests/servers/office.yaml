# The API of office.js.
headers: { User: "{{ run.id }}-{{ user.id }}" }
params: { hits_at: $.hits }
actions:
  login: []
  connect: [connect: /, expect: ready]
  create_room: [{ post: /open, json: {}, save: { room: $.room } }]
  join: [{ post: /join, json: { room: "{{ args.room }}" } }]
  listen: [listen: "{{ args.room }}"]
  post: [{ post: /say, json: { room: "{{ args.room }}", text: "{{ args.text }}" } }]
  search: [{ post: /find, json: { query: "{{ args.query }}" }, save: { found: $.hits } }]
  upload: [{ post: /upload, random_bytes: "{{ args.bytes }}", save: { file: $.file } }]
  download: [{ get: "/download/{{ args.file }}", save: { downloaded: { header: Content-Length } } }]
  list_rooms:
    - post: /list
      json: { skip: "{{ args.page * args.count }}", take: "{{ args.count }}" }
      save: { listed: $.rooms }
