name: soak
about: Members are dropped and resume, while speakers talk and visitors come and go.
params: { seconds: 60, members: 200, speakers: 10, last: -1 }
# It judges memory and counts, which a busy machine does not change.
max_lag: 30s
groups:
  members:
    users: "{{ members }}"
    reconnect: { backoff: 50ms..1s }
    steps:
      - connect: "/member?after={{ last }}"
      - { react: { type: said }, save: { last: $.id } }
      - expect: { type: hello }
      - listen: room
      - barrier: go
  speakers:
    users: "{{ speakers }}"
    steps:
      - connect: /speaker
      - barrier: go
      - every: 1s
        times: "{{ seconds }}"
        steps:
          - send: "{{ stamp('room') }} {{ text(100) }}"
          - { expect: { type: stored }, name: store }
  visitors:
    arrive: 10/s
    for: "{{ seconds }}s"
    steps:
      - { post: /login, save: { token: $.token } }
      - connect: "/visitor?token={{ token }}"
      - expect: { type: hello }
      - disconnect
  # Each worker remembers its first 65,536 tokens, to mask them. These fill that table early.
  crowd:
    arrive: 400/s
    for: "{{ seconds / 5 }}s"
    steps: [{ post: /login, save: { token: $.token } }]
