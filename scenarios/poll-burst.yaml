name: poll-burst
about: A whole room votes at once. One update per vote to everyone, against one every 3 seconds.
params: { voters: 1000, window: 10s, design: each }
variants:
  each: { design: each }
  batched: { design: batched }
target: { reference: chat, polls: "{{ design }}", users: "{{ voters }}" }
scrape:
  url: /metrics
  every: 250ms
  series: { cpu: process_cpu_seconds_total, lag: event_loop_lag_seconds }
groups:
  host:
    users: 1
    headers: { X-User: "0" }
    steps:
      - post: /rooms/0/polls
        json: { question: Where shall we have lunch?, options: [Ramen, Sushi, Curry, Soba] }
        save: { poll: $.id }
      - barrier: open
        share: { poll: "{{ poll }}" }
  voters:
    users: "{{ voters }}"
    headers: { X-User: "{{ user.index }}" }
    steps:
      - connect: /ws
      - expect: { type: hello }
      - watch: votes
        at: $.total
      - barrier: open
      - wait: "0s..{{ window }}"
      - send: { type: vote, poll: "{{ shared.poll[0] }}", choice: "{{ random(4) }}" }
        bump: votes
headlines:
  frames received: traffic.frames_in
  bytes received: traffic.bytes_in
  vote-to-visible p99: votes.p99
gates:
  # Everyone ends on the exact tally.
  - counters.votes.sent == {{ voters }}
  - counters.votes.behind == 0
  - counters.votes.ahead == 0
  # 100 times fewer frames at the defaults. A smaller room or a longer window saves less.
  - batched.traffic.frames_in * {{ (3 * voters / (seconds(window) + 20)) | int }} < each.traffic.frames_in
