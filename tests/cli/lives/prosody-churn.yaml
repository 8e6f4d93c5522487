params:
  service: rooms.localhost
  nul: "\0"
  open: <open xmlns='urn:ietf:params:xml:ns:xmpp-framing' to='localhost' version='1.0'/>
  bind: <iq xmlns='jabber:client' type='set' id='b'><bind xmlns='urn:ietf:params:xml:ns:xmpp-bind'/></iq>
groups:
  talkers:
    users: 4
    steps:
      - { connect: /xmpp-websocket, subprotocols: xmpp }
      - { send: "{{ open }}" }
      - { expect: mechanisms }
      - { send: "<auth xmlns='urn:ietf:params:xml:ns:xmpp-sasl' mechanism='PLAIN'>{{ (nul ~ 'u' ~ user.id ~ nul ~ 'secret') | b64encode }}</auth>" }
      - { expect: success }
      - { send: "{{ open }}" }
      - { expect: xmpp-bind }
      - { send: "{{ bind }}" }
      - { expect: <jid> }
      - set: { room: "room{{ user.index % 2 }}" }
      - { send: "<presence xmlns='jabber:client' to='{{ room }}@{{ service }}/u{{ user.id }}'><x xmlns='http://jabber.org/protocol/muc'/></presence>" }
      - { expect: "code='110'" }
      - listen: "{{ room }}"
      - barrier: ready
      - every: 100ms
        times: 40
        steps:
          - { send: "<message xmlns='jabber:client' type='groupchat' to='{{ room }}@{{ service }}'><body>hi {{ stamp(room) }}</body></message>" }
  visitors:
    users: 8
    steps:
      - { connect: /xmpp-websocket, subprotocols: xmpp }
      - { send: "{{ open }}" }
      - { expect: mechanisms }
      - { send: "<auth xmlns='urn:ietf:params:xml:ns:xmpp-sasl' mechanism='PLAIN'>{{ (nul ~ 'u' ~ user.id ~ nul ~ 'secret') | b64encode }}</auth>" }
      - { expect: success }
      - { send: "{{ open }}" }
      - { expect: xmpp-bind }
      - { send: "{{ bind }}" }
      - { expect: <jid> }
      - barrier: ready
      - repeat: 4
        steps:
          - set: { room: "room{{ random(2) }}" }
          - { send: "<presence xmlns='jabber:client' to='{{ room }}@{{ service }}/u{{ user.id }}'><x xmlns='http://jabber.org/protocol/muc'/></presence>" }
          - { expect: "code='110'" }
          - listen: "{{ room }}"
          - wait: 200ms..800ms
          - { send: "<message xmlns='jabber:client' type='groupchat' to='{{ room }}@{{ service }}'><body>hi {{ stamp(room) }}</body></message>" }
          - unlisten: "{{ room }}"
          - send: "<presence xmlns='jabber:client' type='unavailable' to='{{ room }}@{{ service }}/u{{ user.id }}'/>"
          - expect: "code='110'"
          - wait: 0s..1500ms
