// A server on npm's `socket.io`, with a fast heartbeat. A test's script adds handlers to `io`.
import { createServer } from 'node:http';
import { Server } from 'socket.io';
import { host } from './host.js';

const server = createServer();
host(server, { io: new Server(server, { pingInterval: 300, pingTimeout: 1500 }) });
