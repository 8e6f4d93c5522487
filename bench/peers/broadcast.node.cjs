// One speaker and LISTENERS listeners on Node's `ws`, with a latency sample per delivery.
//
//   URL=ws://127.0.0.1:21000/ LISTENERS=1000 MESSAGES=100 INTERVAL_MS=50 [BURST=1] node broadcast.node.cjs
//
// BURST messages are sent back to back every INTERVAL_MS until MESSAGES have gone.
// SCAN=1 finds the time in the bytes instead of calling JSON.parse.
const WebSocket = require('ws');
const { createHistogram, performance } = require('node:perf_hooks');
const { setTimeout: sleep } = require('node:timers/promises');

/** @type {(name: string, fallback: number) => number} */
const env = (name, fallback) => Number(process.env[name] ?? fallback);
const LISTENERS = env('LISTENERS', 1000), MESSAGES = env('MESSAGES', 100);
const INTERVAL_MS = env('INTERVAL_MS', 50), BURST = env('BURST', 1), SCAN = env('SCAN', 0);
const SETTLE_MS = 1000, DRAIN_MS = 5000, TEXT = 'x'.repeat(52);

const nowUs = () => Math.round((performance.timeOrigin + performance.now()) * 1000);
const latency = createHistogram();
let delivered = 0;

function finish() {
  console.log(JSON.stringify({ delivered, p50_us: latency.percentile(50), p99_us: latency.percentile(99) }));
  process.exit(0);
}

/** @param {Buffer} data */
function scan(data) {
  let time = 0;
  for (let i = data.indexOf('"t":') + 4; data[i] >= 48 && data[i] <= 57; i++) time = time * 10 + (data[i] - 48);
  return time;
}

/** @param {Buffer} data */
function onMessage(data) {
  latency.record(Math.max(1, nowUs() - (SCAN ? scan(data) : JSON.parse(data.toString()).t)));
  if (++delivered === LISTENERS * MESSAGES) finish();
}

/** @type {() => Promise<WebSocket>} */
const dial = () => new Promise((resolve, reject) => {
  const socket = new WebSocket(String(process.env.URL), { perMessageDeflate: false, skipUTF8Validation: true });
  socket.once('open', () => resolve(socket)).on('error', reject);
});

(async () => {
  for (let i = 0; i < LISTENERS; i++) (await dial()).on('message', onMessage);
  const speaker = await dial();
  const start = performance.now() + SETTLE_MS;
  for (let sent = 0; sent < MESSAGES; sent++) {
    if (sent % BURST === 0) await sleep(Math.max(0, start + (sent / BURST) * INTERVAL_MS - performance.now()));
    speaker.send(JSON.stringify({ type: 'message', t: nowUs(), text: TEXT }));
  }
  setTimeout(finish, DRAIN_MS);
})();
