// Measures how often `compare` and `capacity` are right, against servers whose truth is known.
//
//   node bench/verdicts.mjs same 40 http      two equal servers, while bursts load every core
//   node bench/verdicts.mjs slower 20 ws      against one that takes 25% longer, under the same bursts
//   node bench/verdicts.mjs rate 500          `capacity` on a queue that serves 500 requests a second
//
// An `http` server computes for 2 ms for each request, and a `ws` server for each message that it
// relays. A `wait` server holds each request for 20 ms, as one that waits for a database does.
// `cpu` is `http` with the server's CPU time scraped.
// Tries run one after another, each on new servers. Kinds that are joined by commas run side by side.
// Further arguments, such as --in-turn, go to `compare`.
//
// CHATSTORM names the binary; by default it is the release build.
import { execFile, fork } from 'node:child_process';
import { pbkdf2Sync } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { WebSocketServer } from 'ws';

const WAIT_MS = 20;
const HASH_MS = 2;
const [role, amount, kinds = 'http', ...flags] = process.argv.slice(2).map((word, at) => (at === 1 ? Number(word) : word));
const work = (iterations) => pbkdf2Sync('a', 'b', iterations, 32, 'sha256');

const visitors = (length) => ({ visitors: { arrive: '{{ rate }}', for: length, steps: [{ get: '/', name: 'item' }] } });
const requests = { params: { rate: '50/s' }, groups: visitors('1s') };
const talk = { every: '100ms', times: 10, steps: [{ send: "{{ stamp('room') }}" }] };
const members = { users: 5, steps: [{ connect: '/' }, { listen: 'room' }, { barrier: 'ready' }, talk] };
const SCENARIOS = { http: requests, wait: requests, cpu: { ...requests, scrape: '/metrics' }, ws: { groups: { members } } };

function serve(handler) {
  const server = createServer(handler);
  server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }, () => process.send(server.address().port));
  return server;
}

// What the child processes do. Each ends with its parent.
const children = {
  wait: () => serve((_, response) => setTimeout(() => response.end(), amount)),
  http: () => serve((_, response) => response.end(work(amount))),
  cpu() {
    const page = ({ user, system }) => `# TYPE process_cpu_seconds_total counter\nprocess_cpu_seconds_total ${(user + system) / 1e6}\n`;
    serve((request, response) => response.end(request.url === '/metrics' ? page(process.cpuUsage()) : work(amount)));
  },
  ws() {
    const room = new WebSocketServer({ server: serve() });
    room.on('connection', (sender) =>
      sender.on('message', (data) => {
        work(amount);
        room.clients.forEach((other) => other !== sender && other.send(data));
      }),
    );
  },
  queue() {
    let freeAt = 0;
    serve((_, response) => {
      freeAt = Math.max(freeAt, performance.now()) + 1000 / amount;
      setTimeout(() => response.end(), freeAt - performance.now());
    });
  },
  burn() {
    process.on('message', (ms) => {
      for (const end = performance.now() + ms; performance.now() < end; );
    });
    process.send(0);
  },
};

async function start(...words) {
  const child = fork(fileURLToPath(import.meta.url), words);
  const [port] = await once(child, 'message');
  return { child, url: `http://127.0.0.1:${port}` };
}

async function chatstorm(scenario, words) {
  const folder = mkdtempSync(join(tmpdir(), 'verdicts-'));
  writeFileSync(join(folder, 's.yaml'), JSON.stringify(scenario));
  const all = [...words, join(folder, 's.yaml'), '--out', folder];
  const failure = await new Promise((done) => execFile(process.env.CHATSTORM ?? 'target/release/chatstorm', all, done));
  if (failure && ![1, 3].includes(failure.code)) throw failure;
  const result = JSON.parse(readFileSync(join(folder, 'result.json')));
  rmSync(folder, { recursive: true });
  return { ...result, code: failure?.code ?? 0 };
}

/** Every core spins for 0.2 to 2 s, then rests for 0.5 to 3 s. */
async function bursts() {
  const burners = await Promise.all(Array.from({ length: availableParallelism() }, () => start('burn')));
  for (;;) {
    const ms = 200 + 1800 * Math.random();
    burners.forEach(({ child }) => child.send(ms));
    await sleep(ms + 500 + 2500 * Math.random());
  }
}

function hashIterations() {
  const timed = () => {
    const began = performance.now();
    work(10_000);
    return performance.now() - began;
  };
  return Math.round((10_000 * HASH_MS) / Math.min(...Array.from({ length: 20 }, timed)));
}

async function compare(longer) {
  const iterations = hashIterations();
  bursts();
  const tries = async (kind) => {
    const [service, answers] = [kind === 'wait' ? WAIT_MS : iterations, {}];
    for (let done = 0; done < amount; done++) {
      const [old, changed] = await Promise.all([1, longer].map((factor) => start(kind, Math.round(service * factor))));
      const { comparison, runs, code } = await chatstorm(SCENARIOS[kind], ['compare', '--old', old.url, '--new', changed.url, ...flags]);
      [old, changed].forEach(({ child }) => child.kill());
      const answer = `${comparison.answer}, exit ${code}`;
      answers[answer] = (answers[answer] ?? 0) + 1;
      const shown = ({ figure, ratio, interval }) => `${figure} ${ratio?.toFixed(2)} [${interval?.map((end) => end.toFixed(2))}]`;
      const how = `${runs.length} pairs ${comparison.together ? 'at once' : 'in turn'}`;
      console.log(`${kind}: ${answer}, after ${how}: ${comparison.figures.map(shown).join(', ')}`);
    }
    return [kind, answers];
  };
  console.log(Object.fromEntries(await Promise.all(kinds.split(',').map(tries))));
}

async function rate() {
  const { url } = await start('queue', amount);
  const words = ['capacity', '--target', url, '--vary', 'rate', '--from', '10', '--to', '2000'];
  const { capacity } = await chatstorm({ ...requests, groups: visitors('3s'), gates: ['item.p99 < 50ms'] }, words);
  console.log(capacity.trials.map(({ value, outcome }) => `${value} ${outcome}`).join(', '));
  console.log(`holds ${capacity.holds}, fails ${capacity.fails}, in ${capacity.trials.length} trials`);
}

const experiments = { same: () => compare(1), slower: () => compare(1.25), rate };
if (process.send) {
  process.on('disconnect', () => process.exit());
  children[role]();
} else if (Object.hasOwn(experiments, role) && amount > 0 && kinds.split(',').every((kind) => Object.hasOwn(SCENARIOS, kind))) {
  await experiments[role]();
  process.exit();
} else {
  console.error('usage: node bench/verdicts.mjs same|slower TRIES [http|ws|cpu|wait], or rate PER_SECOND');
  process.exit(2);
}
