name: room
params: { messages: 10, greeting: hello }
groups:
  listeners:
    users: 20
    steps:
      - connect: /
      - listen: lobby
      - barrier: ready
  speakers:
    users: 3
    data: speakers.csv
    steps:
      - connect: /
      - listen: lobby
      - barrier: ready
      - every: 200ms
        times: "{{ messages }}"
        steps:
          - send:
              name: "{{ row.name }}"
              number: "{{ round }}"
              text: "{{ greeting }} {{ stamp('lobby') }}"
