// A server on npm's `ws`. It relays each frame to the other sockets and answers HTTP with
// `{ ok: true }`, until a test's script replaces the handlers in `on`.
import { createServer } from 'node:http';
import zlib from 'node:zlib';
import { WebSocketServer } from 'ws';
import { host } from './host.js';

const on = {
  connect() {},
  // `n` counts the server's messages from 0.
  message: (socket, text) => others(socket).forEach((other) => other.send(text)),
  // Returns the JSON to answer with; `response` is there for a status or headers.
  request: () => ({ ok: true }),
};
const all = () => [...sockets.clients].filter((socket) => socket.readyState === socket.OPEN);
const others = (sender) => all().filter((socket) => socket !== sender);

const server = createServer(async (request, response) => {
  const chunks = [];
  for await (const chunk of request) chunks.push(chunk);
  const answer = await on.request(request, Buffer.concat(chunks).toString(), response);
  if (answer !== undefined) response.end(JSON.stringify(answer));
});
const sockets = new WebSocketServer({ server });
let connections = 0;
let messages = 0;
sockets.on('connection', (socket, request) => {
  socket.number = connections++;
  socket.json = (value) => socket.send(JSON.stringify(value));
  socket.on('error', () => {});
  socket.on('message', (data) => on.message(socket, data.toString(), messages++));
  on.connect(socket, request);
});

host(server, { on, all, others, server, sockets, zlib });
