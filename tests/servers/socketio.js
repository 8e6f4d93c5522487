// A server on npm's `socket.io`, with a fast heartbeat. A test's script adds handlers to `io`,
// and a second argument holds more of the server's options. A GET of /kept returns `kept`.
import { createServer } from 'node:http';
import { Server } from 'socket.io';
import { host } from './host.js';

const server = createServer();
const options = { pingInterval: 300, pingTimeout: 1500, ...JSON.parse(process.argv[3] ?? '{}') };
// Added first, so that Socket.IO hands it only the requests that are not its own.
const kept = {};
server.on('request', (request, response) => response.writeHead(request.url === '/kept' ? 200 : 404).end(JSON.stringify(kept)));
host(server, { io: new Server(server, options), kept });
