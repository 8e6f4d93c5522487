// A small chat site for a browser to record, on plain WebSocket and on Socket.IO.
// Every value that it hands out is good for one visitor, so only a faithful replay gets through.
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { Server } from 'socket.io';
import { WebSocketServer } from 'ws';
import { host } from './host.js';

const PASSWORD = 'correct "horse" 42';
const visitors = new Map();
const seen = { pages: 0, files: 0, elsewhere: 0, refused: [], said: [], ids: [], left: 0 };
const visitorOf = ({ headers }) => visitors.get(headers.cookie?.match(/sid=([\w-]+)/)?.[1]);
const holds = (what, fine) => fine || (seen.refused.push(what), false);

const routes = {
  'GET /': (_, response) => {
    const visitor = { sid: randomUUID(), csrf: randomUUID(), room: ++seen.pages };
    visitors.set(visitor.sid, visitor);
    response.setHeader('Set-Cookie', `sid=${visitor.sid}; HttpOnly`);
    response.setHeader('Content-Type', 'text/html; charset=utf-8');
    return `<meta name="csrf-token" content="${visitor.csrf}"><link rel="icon" href="/logo.svg">
      <input><button>Log in</button><script src="/page.js"></script>`;
  },
  'POST /api/login': async (request, response, visitor) => {
    const fine = (await json(request)).password === PASSWORD;
    if (!fine || request.headers['x-csrf-token'] !== visitor.csrf) return;
    response.setHeader('Set-Cookie', `XSRF-TOKEN=${encodeURIComponent((visitor.xsrf = `${randomUUID()}=`))}; Path=/`);
    return { data: { token: (visitor.token = `${randomUUID()}+/=`) } };
  },
  'POST /api/rooms': ({ headers }, _, { token, xsrf, room }) =>
    headers.authorization === `Bearer ${token}` && headers['x-xsrf-token'] === xsrf && { id: room },
  'DELETE /api/rooms': ({ url }, _, { room, seat }) =>
    url === `/api/rooms/${room}?seat=${seat}` && { left: ++seen.left },
};

const server = createServer(async (request, response) => {
  const path = request.url.match(/^\/(api\/)?[\w.]*/)[0];
  if (path === '/seen') return response.end(JSON.stringify(seen));
  if (path === '/collect') return response.end(String(++seen.elsewhere));
  if (path.includes('.')) {
    seen.files++;
    response.setHeader('Content-Type', path === '/page.js' ? 'text/javascript' : 'image/svg+xml');
    return response.end(path === '/page.js' ? readFileSync('site-page.js') : '<svg/>');
  }
  response.setHeader('Content-Type', 'application/json');
  const answer = await routes[`${request.method} ${path}`]?.(request, response, visitorOf(request) ?? {});
  response.statusCode = holds(path, answer) ? 200 : 403;
  response.end(typeof answer === 'string' ? answer : JSON.stringify(answer ?? null));
});

function converse(visitor, token, send) {
  if (!holds('socket', visitor && token === visitor.token)) return {};
  const session = randomUUID();
  send('notice', { text: 'Mind the gap' });
  send('welcome', { session });
  return {
    join: (it) => holds('join', it.session === session && it.room_id === visitor.room) && { seat: (visitor.seat = randomUUID()) },
    say: (it) => holds('say', it.seat === visitor.seat) && seen.said.push(it.text) && seen.ids.push(it.client_msg_id),
  };
}

new Server(server, { destroyUpgrade: false }).of('/chat').on('connection', (socket) => {
  const send = (event, data) => socket.emit(event, data);
  const on = converse(visitorOf(socket.handshake), socket.handshake.auth.token, send);
  socket.onAny((event, data, ack) => {
    const answer = on[event]?.(data);
    ack?.(answer);
  });
});
const plain = new WebSocketServer({ noServer: true });
server.on('upgrade', (request, stream, head) => {
  if (!request.url.startsWith('/ws')) return;
  plain.handleUpgrade(request, stream, head, (socket) => {
    const send = (type, data) => socket.send(JSON.stringify({ type, ...data }));
    const on = converse(visitorOf(request), new URL(request.url, 'ws://site').searchParams.get('token'), send);
    socket.on('message', (text) => {
      const { type, ...data } = JSON.parse(text);
      const answer = on[type]?.(data);
      if (type === 'join') send('joined', answer);
    });
  });
});
host(server, {});
