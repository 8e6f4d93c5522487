//! Event streams whose head is late, or that have moved.

use chatstorm::result::ErrorKind::{Handshake, Status, Timeout};

use super::Checks;
use crate::support::Server;

#[test]
fn an_event_stream_may_be_redirected_or_send_its_head_with_its_first_event() {
    let elsewhere = Server::ws(
        "on.request = ({ headers }, body, response) => void response.writeHead(403).end(`token: ${headers.authorization}`)",
    );
    let server = Server::ws(&format!(
        "const readers = [];
        on.request = async ({{ method, url }}, body, response) => {{
            const [, how, room] = url.split('/');
            const to = {{ moved: `/prompt/${{room}}`, loop: url, away: '{}' }}[how];
            if (to) return void response.writeHead(307, {{ Location: to }}).end();
            if (how == 'refuse') return sleep(600).then(() => void response.writeHead(403).end('not yours'));
            if (method == 'POST') return readers.filter(it => it.room == room).map(it => it.response.write(`data: ${{body}}\\n\\n`));
            response.writeHead(200, {{ 'Content-Type': 'text/event-stream' }});
            if (how == 'prompt') response.flushHeaders();
            readers.push({{ room, response }});
        }}",
        elsewhere.url()
    ));
    let say = |room| format!("{{ post: /say/{room}, json: {{ text: STAMP }} }}");
    Checks::of("sse", server.url())
        .delivers("{ connect: /late/a, ready: 1s }, { listen: a, at: $.text }", "0s", &say("a"))
        .delivers("connect: /moved/b, listen: a", "0s", &say("b"))
        .fails("{ connect: /late/c, timeout: 1s }", Timeout, "give `ready")
        .fails("{ connect: /refuse, ready: 100ms }, expect: never", Handshake, "403 Forbidden")
        .fails("{ connect: /away, auth: { token: t } }", Handshake, "undefined")
        .fails("connect: /loop", Status, "more than 10 times")
        .hold();
}
