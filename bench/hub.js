// A server that speaks just enough of each chat protocol for its own client to subscribe.
//
//   node hub.js PROTOCOL [tls FOLDER | deflate]
//
// A POST's JSON goes to every subscriber. On bare WebSocket, a frame goes to the others in its
// `?room=`, or is answered if it has an `id`. Each line on stdin is answered with the number of
// frames handled so far, and the hub ends with stdin.
import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { WebSocketServer } from 'ws';

/** @typedef {(data: string | Buffer) => void} Write */
/** @typedef {(wrap: (json: string) => string | Buffer) => void} Subscribe */
/** @typedef {{ hello?: string, hear: (data: Buffer, write: Write, subscribe: Subscribe) => unknown }} Dialect */

/** @type {(length: number) => number[]} */
const mqttLength = (length) => (length < 128 ? [length] : [(length & 127) | 128, ...mqttLength(length >> 7)]);

/** @type {Map<Write, Buffer>} */
const pieces = new Map();

/** @type {Record<string, Dialect>} */
const DIALECTS = {
  socketio: {
    hello: '0{"sid":"s","upgrades":[],"pingInterval":25000,"pingTimeout":20000,"maxPayload":1000000}',
    hear(data, write, subscribe) {
      if (!String(data).startsWith('40')) return;
      write('40{"sid":"s"}');
      subscribe((json) => `42["said",${json}]`);
    },
  },
  phoenix: {
    hear(data, write, subscribe) {
      const [join, ref, topic, event] = JSON.parse(String(data));
      write(JSON.stringify([join, ref, topic, 'phx_reply', { status: 'ok', response: {} }]));
      if (event === 'phx_join') subscribe((json) => `[null,null,"lobby","said",${json}]`);
    },
  },
  actioncable: {
    hello: '{"type":"welcome"}',
    hear(data, write, subscribe) {
      const identifier = JSON.stringify(JSON.parse(String(data)).identifier);
      write(`{"identifier":${identifier},"type":"confirm_subscription"}`);
      subscribe((json) => `{"identifier":${identifier},"message":${json}}`);
    },
  },
  signalr: {
    hear(data, write, subscribe) {
      if (!data.includes('"protocol"')) return;
      write('{}\x1e');
      subscribe((json) => `{"type":1,"target":"said","arguments":[${json}]}\x1e`);
    },
  },
  'graphql-ws': {
    hear(data, write, subscribe) {
      const { type, id } = JSON.parse(String(data));
      if (type === 'connection_init') write('{"type":"connection_ack"}');
      if (type === 'subscribe') subscribe((json) => `{"id":"${id}","type":"next","payload":{"data":{"said":${json}}}}`);
    },
  },
  stomp: {
    hear(data, write, subscribe) {
      const [text, header] = [String(data), (/** @type {string} */ name) => String(data).match(`\n${name}:(.*)`)?.[1]];
      if (text.startsWith('CONNECT')) write('CONNECTED\nversion:1.2\nheart-beat:0,0\n\n\0');
      if (header('receipt')) write(`RECEIPT\nreceipt-id:${header('receipt')}\n\n\0`);
      if (!text.startsWith('SUBSCRIBE')) return;
      const head = `MESSAGE\nsubscription:${header('id')}\ndestination:/topic/lobby\nmessage-id:1`;
      subscribe((json) => `${head}\ncontent-length:${json.length}\n\n${json}\0`);
    },
  },
  mqtt: {
    hear(data, write, subscribe) {
      // A client may send a packet in pieces. Those that it sends here are all under 128 bytes.
      const packet = Buffer.concat([pieces.get(write) ?? Buffer.alloc(0), data]);
      if (packet.length < 2 || packet.length < 2 + packet[1]) return pieces.set(write, packet);
      pieces.delete(write);
      if (packet[0] === 0x10) write(Buffer.from([0x20, 2, 0, 0]));
      if (packet[0] !== 0x82) return;
      write(Buffer.from([0x90, 3, packet[2], packet[3], 0]));
      subscribe((json) => Buffer.concat([Buffer.from([0x30, ...mqttLength(7 + json.length)]), Buffer.from(`\0\x05lobby${json}`)]));
    },
  },
  nats: {
    hello: 'INFO {"server_id":"s","version":"2.10.0","proto":1,"headers":true,"max_payload":1048576}\r\n',
    hear(data, write, subscribe) {
      const id = String(data).match(/^SUB lobby (\S+)/m)?.[1];
      if (id) subscribe((json) => Buffer.from(`MSG lobby ${id} ${json.length}\r\n${json}\r\n`));
      String(data).match(/^PING/gm)?.forEach(() => write(Buffer.from('PONG\r\n')));
    },
  },
};

const [protocol, mode, folder] = process.argv.slice(2);
/** @type {Map<object, (json: string) => void>} */
const subscribers = new Map();
/** @type {Map<string, Set<import('ws').WebSocket>>} */
const rooms = new Map();
let handled = 0;

const server = mode === 'tls' ? https.createServer({ key: readFileSync(`${folder}/key.pem`), cert: readFileSync(`${folder}/cert.pem`) }) : http.createServer();
server.on('request', async (request, response) => {
  if (request.method === 'GET') {
    response.writeHead(200, { 'Content-Type': 'text/event-stream' }).flushHeaders();
    subscribers.set(response, (json) => response.write(`data: ${json}\n\n`));
    return;
  }
  let json = '';
  for await (const chunk of request) json += chunk;
  subscribers.forEach((deliver) => deliver(json));
  handled += subscribers.size;
  response.end('{}');
});

const perMessageDeflate = mode === 'deflate' && { threshold: 0 };
new WebSocketServer({ server, perMessageDeflate }).on('connection', (socket, request) => {
  socket.on('error', () => {}).on('close', () => subscribers.delete(socket));
  /** @type {Subscribe} */
  const subscribe = (wrap) => void subscribers.set(socket, (json) => socket.send(wrap(json)));
  const dialect = DIALECTS[protocol];
  if (dialect) {
    if (dialect.hello) socket.send(dialect.hello, { binary: protocol === 'nats' });
    /** @type {Write} */
    const write = (reply) => socket.send(reply);
    socket.on('message', (data) => dialect.hear(/** @type {Buffer} */ (data), write, subscribe));
    return;
  }
  subscribe((json) => json);
  const name = request.url ?? '';
  const room = rooms.get(name) ?? new Set();
  rooms.set(name, room.add(socket));
  socket.on('message', (data) => {
    const id = String(data).match(/"id":(\d+)/)?.[1];
    if (id) socket.send(`{"type":"answer","id":${id},"ok":true}`);
    room.forEach((other) => other !== socket && other.send(data, { binary: false }));
    handled += Math.max(1, room.size - 1);
  });
});

server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }, () => {
  console.log(/** @type {import('node:net').AddressInfo} */ (server.address()).port);
});
process.stdin.on('data', () => console.log(handled)).on('close', () => process.exit());
