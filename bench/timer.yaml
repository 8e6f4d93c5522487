name: bench-timer
about: One user sends on a schedule, and the result holds how late each send started.
groups:
  speaker:
    users: 1
    steps:
      - connect: /
      - every: 2ms
        for: 2s
        steps:
          - send: hello
