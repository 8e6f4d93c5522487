// A stand-in for a Phoenix server, which cannot be installed from Debian or conda-forge.
// A GET of /client has npm's `phoenix` client use it. Any GET then returns what it has been sent.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { Socket } from 'phoenix';
import { WebSocket, WebSocketServer } from 'ws';
import { host } from './host.js';

const heard = [];

function answer(socket, [join, ref, topic, event, payload]) {
  const send = (to, ...message) => to.send(JSON.stringify(message));
  const reply = (status, response) => send(socket, join, ref, topic, 'phx_reply', { status, response });
  if (event === 'heartbeat') {
    socket.timeout.refresh();
    reply('ok', {});
  } else if (event === 'phx_join') {
    if (topic === 'room:secret') return reply('error', { reason: 'not your room' });
    socket.joins.set(topic, join);
    reply('ok', { name: payload.name });
  } else if (socket.joins.get(topic) !== join) {
    reply('error', { reason: 'unmatched topic' });
  } else if (event === 'phx_leave') {
    socket.joins.delete(topic);
    reply('ok', {});
    send(socket, join, join, topic, 'phx_close', {});
  } else if (event === 'say') {
    const members = [...sockets.clients].filter((member) => member.joins.has(topic));
    members.forEach((member) => send(member, null, null, topic, 'said', payload));
  } else if (event === 'repeat') {
    reply('ok', payload);
  } else if (event === 'crash') {
    socket.joins.delete(topic);
    send(socket, join, join, topic, 'phx_error', {});
  } else if (event === 'leave') {
    socket.close(1012, 'maintenance');
  } else {
    reply('error', { reason: 'muted', ...payload });
  }
}

/** Passes a binary push on to its topic: as a push (kind 0), a broadcast (2) or Supabase's (4). */
function relay(data) {
  const [join, ref, topicBytes, eventBytes] = data.subarray(1, 5);
  const start = 5 + join + ref;
  const [topic, event] = [data.subarray(start, start + topicBytes), data.subarray(start + topicBytes, start + topicBytes + eventBytes)];
  for (const member of sockets.clients) {
    const joined = member.joins.get(topic.toString());
    if (!joined) continue;
    const head = {
      push: [0, joined.length, topicBytes, eventBytes, ...Buffer.from(joined)],
      broadcast: [2, topicBytes, eventBytes],
      supabase: [4, topicBytes, eventBytes, 0, 1],
    }[event];
    member.send(Buffer.concat([Buffer.from(head), data.subarray(start)]));
  }
}

/** Joins, speaks, hears itself, and stays for a heartbeat. */
async function useVendorsClient() {
  const params = { token: 'right', user: { id: 7, rooms: ['a', 'b'] } };
  const options = { transport: WebSocket, params, authToken: 'a?b', heartbeatIntervalMs: 1000 };
  const client = new Socket(`ws://127.0.0.1:${server.address().port}/socket`, options);
  client.connect();
  const channel = client.channel('room:lobby', { name: 'ann' });
  await new Promise((resolve) => channel.join().receive('ok', resolve));
  channel.push('say', { text: 'hi' });
  await new Promise((resolve) => channel.on('said', resolve));
  await once(client.conn, 'message');
  client.disconnect();
}

const server = createServer(async (request, response) => {
  if (request.url === '/client') await useVendorsClient();
  response.end(JSON.stringify(heard.splice(0)));
});
const verifyClient = ({ req }, decide) => decide(!req.url.includes('token=wrong'), 403, 'bad token');
const sockets = new WebSocketServer({ server, verifyClient });
sockets.on('connection', (socket, request) => {
  heard.push([request.url, request.headers['sec-websocket-protocol']?.split(/, */)]);
  socket.joins = new Map();
  socket.timeout = setTimeout(() => socket.close(1002, 'no heartbeat'), 3000);
  socket.on('message', (data, isBinary) => {
    if (isBinary) return relay(data);
    // Which numbers a client takes for its references is its own affair.
    heard.push(data.toString().replace(/"\d+"/g, '"ref"'));
    answer(socket, JSON.parse(data));
  });
});
host(server, {});
