// Yjs's own WebSocket server. A GET of /NAME returns that document as Yjs has merged it.
import { createServer } from 'node:http';
import { getYDoc, setupWSConnection } from '@y/websocket-server/utils';
import { WebSocketServer } from 'ws';
import * as Y from 'yjs';
import { host } from './host.js';

let renewals = 0;
const server = createServer((request, response) => {
  const text = getYDoc(request.url.slice(1)).getText('content').toString();
  response.end(JSON.stringify({ text, renewals }));
});
const sockets = new WebSocketServer({ server });
sockets.on('connection', (socket, request) => {
  // The auth message of y-protocols: denied, and why.
  if (request.url.includes('token=wrong')) return socket.send(Buffer.from('\x02\x00\x09bad token'));
  socket.on('message', (data) => (renewals += new Uint8Array(data)[0] === 1));
  setupWSConnection(socket, request);
});
host(server, { sockets, getYDoc, Y });
