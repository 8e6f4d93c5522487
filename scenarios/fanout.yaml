name: fanout
about: Publishers and subscribers on one topic of your broker or framework. Pass --target and --set protocol=NAME.
params:
  protocol: mqtt
  subscribers: 200
  publishers: 1
  messages: 100
  interval: 50ms
  size: 100
  # A topic, an Action Cable channel, or a GraphQL subscription.
  topic: lobby
  # For GraphQL, a mutation that takes $text.
  publish_to: "{{ topic }}"
  # What only some protocols have. Empty, it is left out.
  auth: {}
  join: {}
  event: ""
  version: ""
  qos: 0
  # How long a subscription takes to hold, where the server does not acknowledge it. Empty is 1s.
  ready: ""
protocol: "{{ protocol }}"
target: ws://127.0.0.1:8080
groups:
  subscribers:
    users: "{{ subscribers }}"
    steps:
      - &connect
        connect: /
        auth: "{{ auth }}"
        version: "{{ version }}"
      - &subscribe
        subscribe: "{{ topic }}"
        channel: topic
        data: "{{ join }}"
        qos: "{{ qos }}"
        ready: "{{ ready }}"
      - barrier: ready
  publishers:
    users: "{{ publishers }}"
    steps:
      - *connect
      - *subscribe
      - barrier: ready
      - every: "{{ interval }}"
        times: "{{ messages }}"
        steps:
          - publish: "{{ publish_to }}"
            event: "{{ event }}"
            qos: "{{ qos }}"
            data: { text: "{{ stamp('topic') }} {{ text(size) }}" }
gates:
  - delivery.p99 < 2s
