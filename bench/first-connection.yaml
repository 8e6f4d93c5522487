name: bench-first-connection
about: The least that a run can do.
groups:
  client:
    users: 1
    steps:
      - get: /item
