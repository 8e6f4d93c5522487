params:
  service: rooms.localhost
  nul: "\0"
  open: <open xmlns='urn:ietf:params:xml:ns:xmpp-framing' to='localhost' version='1.0'/>
  bind: <iq xmlns='jabber:client' type='set' id='b'><bind xmlns='urn:ietf:params:xml:ns:xmpp-bind'/></iq>
drain: 2s
groups:
  talker:
    users: 1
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
      - { send: "<presence xmlns='jabber:client' to='lobby@{{ service }}/u{{ user.id }}'><x xmlns='http://jabber.org/protocol/muc'/></presence>" }
      - { expect: "code='110'" }
      - listen: lobby
      - barrier: ready
      - repeat: 3
        steps:
          - { send: "<message xmlns='jabber:client' type='groupchat' to='lobby@{{ service }}'><body>hi {{ stamp('lobby') }}</body></message>" }
      - barrier: said
      - wait: 1s
      - repeat: 10
        steps:
          - { send: "<message xmlns='jabber:client' type='groupchat' to='lobby@{{ service }}'><body>hi {{ stamp('lobby') }}</body></message>" }
      - wait: 3s
      - repeat: 2
        steps:
          - { send: "<message xmlns='jabber:client' type='groupchat' to='lobby@{{ service }}'><body>hi {{ stamp('lobby') }}</body></message>" }
  commuters:
    users: 5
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
      - { send: "<presence xmlns='jabber:client' to='lobby@{{ service }}/u{{ user.id }}'><x xmlns='http://jabber.org/protocol/muc'/></presence>" }
      - { expect: "code='110'" }
      - { listen: lobby, history: on_join }
      - barrier: ready
      - barrier: said
      - wait: 500ms
      - offline: 2s
