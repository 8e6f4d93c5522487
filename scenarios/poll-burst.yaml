name: poll-burst
about: A whole room votes at once. Whether every tally is right, how soon it shows, and how many updates each client must draw.
needs: [login, connect, { create_room: room }, join, listen, { create_poll: poll }, vote, watch_poll]
params:
  size: small
  voters: "{{ {'small': 200, 'full': 1000}[size] }}"
  window: "{{ {'small': '5s', 'full': '10s'}[size] }}"
  max_vote_delay: 4s
  max_tally_rate: 10
drain: 10s
setup:
  - do: login
  - do: connect
  - { do: create_room, args: { name: "{{ run.id }}-poll" } }
  - { do: join, args: { room: "{{ room }}" } }
  - { do: listen, args: { room: "{{ room }}" } }
  - { do: create_poll, args: { room: "{{ room }}", options: [Ramen, Sushi, Curry, Soba] } }
groups:
  voters:
    users: "{{ voters }}"
    ramp: 0s
    setup:
      - do: login
      - do: connect
      - { do: join, args: &room { room: "{{ setup.room }}" } }
      - { do: listen, args: *room }
      # Each option gets another share, so that a vote booked to the wrong one shows.
      - set: { storm_choice: "{{ [1, 0, 2, 1, 3, 1, 0, 2, 1, 2][user.index % 10] }}" }
      # In a large poll most voters follow only their own option, so that the generator keeps up.
      - for_each: "{{ [0, 1, 2, 3] if voters <= 200 or user.index < 50 else [storm_choice] }}"
        steps:
          - do: watch_poll
            args: { <<: *room, poll: "{{ setup.poll }}", choice: "{{ item }}", counter: "votes_{{ item }}" }
    steps:
      # Ten vote at the same moment, so that a race shows.
      - wait: "{{ (seconds(window) / 2) ~ 's' if user.index < 10 else '0s..' ~ window }}"
      - do: vote
        args: { <<: *room, poll: "{{ setup.poll }}", choice: "{{ storm_choice }}" }
        bump: "votes_{{ storm_choice }}"
headlines:
  frames a second for each client: recorded.votes_frame_rate.max
  frames received: traffic.frames_in
  bytes received: traffic.bytes_in
  vote-to-visible p99: votes.p99
budgets:
  wrong tallies:
    gate: counters.votes.behind + counters.votes.ahead == 0
    means: Voters end with a tally that differs from the votes cast.
    cure: Count each vote once, for its own option, in one atomic step, and always send a last update after the last vote.
  vote to visible:
    gate: votes.max <= {{ max_vote_delay }}
    means: A vote takes too long to show.
    cure: Start the batch's timer at its first vote, keep it to about 3 s, and do not restart it at later votes.
  tally frames a second:
    gate: recorded.votes_frame_rate.max <= {{ max_tally_rate }}
    means: Clients get more updates than they can draw. With one for each vote, the frames grow with the square of the room.
    cure: Let the first vote start a timer of a second or more, and then send one update with all options' tallies.
gates:
  - counters.votes.sent == {{ voters }}

reference:
  include: reference
  params: { size: full, design: each, batch: 3s }
  variants:
    each: { design: each }
    batched: { design: batched }
  over_budget: { each: tally frames a second }
  target: { reference: chat, polls: "{{ design }}", poll_batch: "{{ batch }}", users: "{{ voters + 1 }}" }
  scrape:
    url: /metrics
    every: 250ms
    series: { cpu: process_cpu_seconds_total, lag: event_loop_lag_seconds }
  gates:
    # A client gets a frame for each vote, or about one for each batch.
    - batched.traffic.frames_in * {{ (voters / (seconds(window) / seconds(batch) + 4)) | int }} < each.traffic.frames_in
