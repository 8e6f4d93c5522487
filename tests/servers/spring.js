// A stand-in for Spring's own STOMP broker, which cannot be installed from Debian or conda-forge.
// As there, only DISCONNECT gets a receipt, and one that asks for none gets an error.
// A GET returns how many clients waited for that receipt before they closed.
import { createServer } from 'node:http';
import { WebSocketServer } from 'ws';
import { host } from './host.js';

let polite = 0;
const server = createServer((_, response) => response.end(String(polite)));
const sockets = new WebSocketServer({ server });
sockets.on('connection', (socket) => {
  socket.subscriptions = new Map();
  socket.on('message', (data) => {
    const [head, body] = data.toString().split('\n\n');
    const [command, ...lines] = head.split('\n');
    const headers = Object.fromEntries(lines.map((line) => line.split(':')));
    if (command === 'CONNECT') {
      socket.send('CONNECTED\nversion:1.2\nheart-beat:0,0\n\n\0');
    } else if (command === 'SUBSCRIBE') {
      setTimeout(() => socket.subscriptions.set(headers.destination, headers.id), 50);
    } else if (command === 'SEND') {
      for (const member of sockets.clients) {
        const id = member.subscriptions.get(headers.destination);
        if (id) member.send(`MESSAGE\nsubscription:${id}\n\n${body}`);
      }
    } else if (command === 'DISCONNECT' && headers.receipt) {
      setTimeout(() => {
        polite += socket.readyState === socket.OPEN;
        socket.send(`RECEIPT\nreceipt-id:${headers.receipt}\n\n\0`);
      }, 20);
    } else if (command === 'DISCONNECT') {
      socket.send('ERROR\nmessage:Session closed.\n\n\0');
      socket.close(1002);
    }
  });
});
host(server, {});
