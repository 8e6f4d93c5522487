params:
  service: rooms.localhost
  nul: "\0"
  open: <open xmlns='urn:ietf:params:xml:ns:xmpp-framing' to='localhost' version='1.0'/>
  bind: <iq xmlns='jabber:client' type='set' id='b'><bind xmlns='urn:ietf:params:xml:ns:xmpp-bind'/></iq>
groups:
  members:
    users: 5
    steps:
      - { connect: /xmpp-websocket, subprotocols: xmpp, as: laptop }
      - { send: "{{ open }}", on: laptop }
      - { expect: mechanisms, on: laptop }
      - { send: "<auth xmlns='urn:ietf:params:xml:ns:xmpp-sasl' mechanism='PLAIN'>{{ (nul ~ 'u' ~ user.id ~ nul ~ 'secret') | b64encode }}</auth>", on: laptop }
      - { expect: success, on: laptop }
      - { send: "{{ open }}", on: laptop }
      - { expect: xmpp-bind, on: laptop }
      - { send: "{{ bind }}", on: laptop }
      - { expect: <jid>, on: laptop }
      - { send: "<presence xmlns='jabber:client' to='lobby@{{ service }}/u{{ user.id }}'><x xmlns='http://jabber.org/protocol/muc'/></presence>", on: laptop }
      - { expect: "code='110'", on: laptop }
      - { listen: lobby, on: laptop }
      - { connect: /xmpp-websocket, subprotocols: xmpp, as: phone }
      - { send: "{{ open }}", on: phone }
      - { expect: mechanisms, on: phone }
      - { send: "<auth xmlns='urn:ietf:params:xml:ns:xmpp-sasl' mechanism='PLAIN'>{{ (nul ~ 'u' ~ user.id ~ nul ~ 'secret') | b64encode }}</auth>", on: phone }
      - { expect: success, on: phone }
      - { send: "{{ open }}", on: phone }
      - { expect: xmpp-bind, on: phone }
      - { send: "{{ bind }}", on: phone }
      - { expect: <jid>, on: phone }
      - { send: "<presence xmlns='jabber:client' to='lobby@{{ service }}/u{{ user.id }}'><x xmlns='http://jabber.org/protocol/muc'/></presence>", on: phone }
      - { expect: "code='110'", on: phone }
      - { listen: lobby, on: phone }
      - barrier: ready
      - every: 100ms
        times: 5
        steps:
          - { send: "<message xmlns='jabber:client' type='groupchat' to='lobby@{{ service }}'><body>hi {{ stamp('lobby') }}</body></message>", on: phone }
          - { send: "<message xmlns='jabber:client' type='groupchat' to='lobby@{{ service }}'><body>hi {{ stamp('lobby') }}</body></message>", on: laptop }
