name: bench-listen
about: Listeners on the hub, in any protocol, and one speaker who posts.
params: { protocol: websocket, users: 500, size: 100, rounds: 40, interval_ms: 50, deflate: false }
protocol: "{{ protocol }}"
groups:
  listeners:
    users: "{{ users }}"
    steps:
      - connect: /
        deflate: "{{ deflate }}"
        skip_negotiation: "{{ protocol == 'signalr' }}"
      - listen: lobby
        if: protocol in ['websocket', 'socketio', 'signalr', 'sse']
      - subscribe: lobby
        if: protocol not in ['websocket', 'socketio', 'signalr', 'sse']
      - barrier: ready
  speaker:
    users: 1
    steps:
      - barrier: ready
      - wait: 200ms
      - every: "{{ interval_ms }}ms"
        times: "{{ rounds }}"
        steps:
          - post: /
            json: { text: "{{ 'x' * (size - 59) }}{{ stamp('lobby') }}" }
