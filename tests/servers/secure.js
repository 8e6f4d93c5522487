// HTTPS, HTTP/2 and WebSocket on one port, with the certificates in the folder that argv names.
// Sockets relay to each other. A request is answered with how it came.
import { readFileSync } from 'node:fs';
import { createSecureServer } from 'node:http2';
import { WebSocketServer } from 'ws';

const [folder, name, asksForCertificate] = process.argv[2].split(' ');
const read = (file) => readFileSync(`${folder}/${file}`);
const options = { key: read(`${name}.key`), cert: read(`${name}.pem`), ca: read('ca.pem') };
const server = createSecureServer(
  { ...options, allowHTTP1: true, requestCert: !!asksForCertificate, rejectUnauthorized: true },
  (request, response) => response.end(JSON.stringify({ version: request.httpVersion })),
);
const sockets = new WebSocketServer({ server });
sockets.on('connection', (socket, request) => {
  if (request.socket.isSessionReused()) socket.close(1008, 'resumed');
  socket.on('message', (data) => sockets.clients.forEach((other) => other.send(data)));
});
server.listen(0, '127.0.0.1', () => console.log(server.address().port));
process.stdin.on('close', () => process.exit()).resume();
