name: yjs-document
about: People type in one Yjs document over y-websocket, and each edit is timed to each peer. Pass --target.
params: { typists: 20, readers: 80, edits: 50, interval: 200ms, document: chatstorm, field: content }
protocol: yjs
target: ws://127.0.0.1:1234
groups:
  readers:
    users: "{{ readers }}"
    steps:
      - connect: /{{ document }}
      - listen: document
      - barrier: open
  typists:
    users: "{{ typists }}"
    steps:
      - connect: /{{ document }}
      - listen: document
      - barrier: open
      - every: "{{ interval }}"
        times: "{{ edits }}"
        steps:
          - publish: "{{ field }}"
            data: "{{ stamp('document') }} "
gates:
  - delivery.p99 < 2s
