#!/bin/sh
# Gunicorn with threads, which closes a connection that has been idle for a second.
# Each reply says how many POSTs it has handled.
set -eu
cat > app.py <<'END'
posts = []


def app(request, respond):
    request["wsgi.input"].read()
    if request["REQUEST_METHOD"] == "POST":
        posts.append(1)
    body = b'{"posts":%d}' % len(posts)
    respond("200 OK", [("Content-Length", str(len(body)))])
    return [body]
END
HOME=$PWD exec "$PARTS-gunicorn/bin/gunicorn" --threads 4 --keep-alive 1 --bind "127.0.0.1:$PORT" app:app
