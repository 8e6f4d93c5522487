name: long-poll
about: Readers hold a GET open and go on from a cursor, while writers POST. Fits nginx's nchan as it is. Pass --target.
params:
  readers: 100
  writers: 1
  messages: 50
  interval: 100ms
  read: /sub/lobby
  write: /pub/lobby
  # `headers`: Last-Modified and ETag go back as If-Modified-Since and If-None-Match.
  # `json`: the reply's field at `next` goes back as ?since=.
  cursor: headers
  next: $.next
  since: 0
target: http://127.0.0.1:8080
groups:
  readers:
    users: "{{ readers }}"
    http_connections: per_user
    steps:
      - listen: lobby
      - set: { modified: "Thu, 01 Jan 1970 00:00:00 GMT", tag: "0" }
      - background:
          - repeat: forever
            steps:
              - get: "{{ read }}"
                if: cursor == 'headers'
                headers: { If-Modified-Since: "{{ modified }}", If-None-Match: "{{ tag }}" }
                name: poll
                audit: true
                timeout: 2m
                # The last three say that nothing came in time.
                status: [200, 204, 304, 408]
                save:
                  new_modified: { header: Last-Modified, default: "" }
                  new_tag: { header: ETag, default: "" }
              - set: { modified: "{{ new_modified }}", tag: "{{ new_tag }}" }
                if: cursor == 'headers' and new_modified != '' and new_tag != ''
              - get: "{{ read | safe }}?since={{ since }}"
                if: cursor == 'json'
                name: poll
                audit: true
                timeout: 2m
                save: { since: "{{ next }}" }
      - barrier: ready
  writers:
    users: "{{ writers }}"
    steps:
      - barrier: ready
      # So that every reader's first poll is waiting.
      - wait: 500ms
      - every: "{{ interval }}"
        times: "{{ messages }}"
        steps:
          - post: "{{ write }}"
            json: { text: "{{ stamp('lobby') }}" }
            name: write
gates:
  - delivery.p99 < 2s
