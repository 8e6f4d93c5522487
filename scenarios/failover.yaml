name: failover
about: Under load, kill a node, the Redis primary, or the primary and the quorum. Needs redis-server.
params:
  listeners: 1000
  speakers: 5
  interval: 200ms
  fault_at: 3s
  restore_after: 10s # how long the quorum stays lost
  recover_for: 20s # how long the load goes on after the fault, or the restore
  budget: 30s # an outage this long is an incident
  faults: [kill-node]
  down_seconds: "{{ seconds(restore_after) if 'kill-sentinel' in faults else 0 }}"
variants:
  node: { faults: [kill-node] }
  backplane: { faults: [kill-primary] }
  quorum: { faults: [kill-sentinel, kill-sentinel, kill-primary] }
target:
  reference: chat
  users: "{{ listeners + speakers }}"
  rooms: 0
  nodes: 3
  redis: sentinel
scrape:
  url: /metrics
  every: 250ms
  series:
    cpu: { metric: process_cpu_seconds_total, by: node }
    posts: chat_posts_total
groups:
  listeners:
    users: "{{ listeners }}"
    headers: { X-User: "{{ user.id }}" }
    reconnect:
      backoff: 100ms..5s
      steps:
        - connect: "/ws?after={{ cursor }}"
        - expect: { type: hello }
    steps:
      - connect: /ws
      - expect: { type: hello }
        save: { cursor: $.cursor }
      - react: { type: message }
        save: { cursor: $.cursor }
      - listen: everyone
      - barrier: ready
  speakers:
    users: "{{ speakers }}"
    headers: { X-User: "{{ user.id }}" }
    steps:
      - barrier: ready
      - every: "{{ interval }}"
        for: "{{ seconds(fault_at) + down_seconds + seconds(recover_for) }}s"
        steps:
          - post: /rooms/0/messages
            name: post
            json: { text: "{{ stamp('everyone') }}" }
  operator:
    users: 1
    steps:
      - barrier: ready
      - wait: "{{ fault_at }}"
      - mark: "{{ faults | join(', ') }}"
      - for_each: "{{ faults }}"
        steps:
          - post: "/admin/{{ item }}"
      - wait: "{{ down_seconds }}s"
      - mark: restore-sentinels
        if: "{{ down_seconds > 0 }}"
      - post: /admin/restore-sentinels
        if: "{{ down_seconds > 0 }}"
headlines:
  longest outage: outage.max
  acknowledged and lost: delivery.lost
  posts refused: delivery.unconfirmed
  connections dropped: reconnects.drops
gates:
  - outage.max < {{ budget }}
  - reconnects.recovered == reconnects.drops
  # Posts may be refused while a part is down, and nothing else may fail.
  - errors.total == delivery.unconfirmed
  - node.reconnects.drops > 0
  - node.delivery.lost == 0
  - node.delivery.unconfirmed <= {{ speakers }}
  # Redis replicates after it acknowledges, so each speaker's last post may go down with the primary.
  - backplane.delivery.lost <= {{ speakers * listeners }}
  - quorum.delivery.lost <= {{ speakers * listeners }}
  # Posts were taken again before the load ended, and without a quorum not before the restore.
  - backplane.outage.max < {{ seconds(recover_for) - 1 }}s
  - quorum.outage.max < {{ seconds(restore_after) + seconds(recover_for) - 1 }}s
  - quorum.outage.max > {{ restore_after }}
