// A server on npm's `graphql-ws`. A GET returns how many of the protocol's own pings it has had.
import { EventEmitter, on } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { buildSchema } from 'graphql';
import { useServer } from 'graphql-ws/use/ws';
import { WebSocketServer } from 'ws';
import { host } from './host.js';

const schema = buildSchema(`
  type Query { leave: Boolean }
  type Mutation { say(room: String = "lobby", text: String): Boolean }
  type Subscription { said(room: String = "lobby"): String, once: Int }`);
const rooms = new EventEmitter().setMaxListeners(0);
const open = (room) => {
  if (room === 'secret') throw new Error('not your room');
  return room;
};
async function* texts(events) {
  for await (const [said] of events) yield { said };
}
const roots = {
  query: { leave: (_, { socket }) => socket.close(4000, 'maintenance') },
  mutation: { say: ({ room, text }) => (room === 'secret' ? sleep(400).then(() => open(room)) : rooms.emit(room, text)) },
  subscription: {
    // Slow, as one that asks a database is. Nothing tells the client when it is done.
    said: ({ room }) => sleep(50).then(() => texts(on(rooms, open(room)))),
    async *once() {
      yield { once: 1 };
    },
  },
};

let pings = 0;
const server = createServer((_, response) => response.end(String(pings)));
const sockets = new WebSocketServer({ server });
sockets.on('connection', (socket) => socket.on('message', (data) => (pings += data.includes('"ping"'))));
const onConnect = ({ connectionParams }) => connectionParams?.token !== 'wrong';
useServer({ schema, roots, onConnect, context: ({ extra }) => extra }, sockets, 1000);
host(server, {});
