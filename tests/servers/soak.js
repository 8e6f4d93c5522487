// Runs soak.yaml against a server that keeps dropping its members and lets them resume. It fails if
// chatstorm's memory grows, or if its counts differ from the server's.
//
//   node tests/servers/soak.js MINUTES [BINARY]
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { WebSocketServer } from 'ws';

const [MEMBERS, SPEAKERS, DROP_EVERY_MS] = [200, 10, 50];
/** The last third of the run may hold this much more than the middle one. The first warms up. */
const ALLOWED_GROWTH_KIB = 1024;

const [minutes, binary = 'target/release/chatstorm'] = process.argv.slice(2);
const seconds = Math.round(minutes * 60);
assert(seconds >= 3, 'usage: node tests/servers/soak.js MINUTES [BINARY]');
const messages = SPEAKERS * seconds;

const log = [];
const members = new Set();
const server = createServer((request, response) => response.end(JSON.stringify({ token: randomUUID() })));
new WebSocketServer({ server }).on('connection', (socket, request) => {
  const url = new URL(request.url, 'http://soak');
  socket.on('error', () => {});
  socket.send('{"type":"hello"}');
  socket.on('message', (text) => {
    const frame = JSON.stringify({ type: 'said', id: log.length, text: text.toString() });
    log.push(frame);
    members.forEach((member) => member.send(frame));
    socket.send('{"type":"stored"}');
  });
  if (url.pathname === '/member') {
    log.slice(Number(url.searchParams.get('after')) + 1).forEach((frame) => socket.send(frame));
    members.add(socket);
  }
});
await once(server.listen(0, '127.0.0.1', 4096), 'listening');

let drops = 0;
const ways = [(socket) => socket.close(1012), (socket) => socket.terminate(), (socket) => socket._socket.resetAndDestroy()];
setInterval(() => {
  // A second from the end it stops, so that every member is back before the run is over.
  if (log.length === 0 || log.length > messages - SPEAKERS) return;
  const [oldest] = members;
  if (members.delete(oldest)) ways[drops++ % ways.length](oldest);
}, DROP_EVERY_MS);

const out = mkdtempSync(join(tmpdir(), 'soak-'));
process.on('exit', () => rmSync(out, { recursive: true }));
const settings = Object.entries({ seconds, members: MEMBERS, speakers: SPEAKERS }).map((pair) => `--set=${pair.join('=')}`);
const scenario = fileURLToPath(new URL('soak.yaml', import.meta.url));
const target = `--target=ws://127.0.0.1:${server.address().port}`;
const child = spawn(binary, ['run', scenario, target, '--threads=2', `--out=${out}`, ...settings], { stdio: ['ignore', 'inherit', 'inherit'] });

/** In KiB, without the program's own pages, which come and go with the file cache. It needs Linux. */
function held(pid) {
  const parts = readFileSync(`/proc/${pid}/status`, 'utf8').matchAll(/^(?:RssAnon|VmSwap):\s*(\d+)/gm);
  return [...parts].reduce((sum, [, part]) => sum + Number(part), 0);
}

const kibibytes = [];
const sampler = setInterval(() => {
  if (log.length < messages) kibibytes.push(held(child.pid));
}, (seconds * 1000) / 60);
const [code] = await once(child, 'exit');
clearInterval(sampler);
assert.equal(code, 0, 'the run did not pass');

const third = Math.ceil(kibibytes.length / 3);
const peaks = [0, 1, 2].map((nth) => Math.max(...kibibytes.slice(nth * third, (nth + 1) * third)));
const [{ delivery, reconnects }] = JSON.parse(readFileSync(join(out, 'result.json'))).runs;
console.log(`KiB over time: ${kibibytes.join(' ')}\nMost in each third: ${peaks.join(', ')}`);
console.log(`The server stored ${log.length} messages, and dropped a member ${drops} times.`);

const pairs = messages * MEMBERS;
const faults = { unconfirmed: 0, lost: 0, duplicated: 0, reordered: 0, misdelivered: 0 };
assert.deepEqual(delivery, { published: log.length, expected: pairs, delivered: pairs, ...faults });
assert.deepEqual([reconnects.drops, reconnects.recovered], [drops, drops]);
assert(peaks[2] <= peaks[1] + ALLOWED_GROWTH_KIB, 'memory grew');
process.exit();
