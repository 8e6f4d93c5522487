name: bench-requests
about: The load of wrk and of the peers' HTTP scripts, for chatstorm.
params: { connections: 64, duration: 4s }
groups:
  clients:
    users: "{{ connections }}"
    steps:
      - repeat: forever
        for: "{{ duration }}"
        steps:
          - get: /item
