// Measures how often `compare` and `capacity` are right, against servers whose truth is known.
//
//   node bench/verdicts.mjs same 40 wait      a server against itself, while bursts load every core
//   node bench/verdicts.mjs slower 20 wait    against one that takes 25% longer, under the same bursts
//   node bench/verdicts.mjs rate 500          `capacity` on a queue that serves 500 requests a second
//
// A `wait` server holds each request for 20 ms, as one that waits for a database does. A `hash`
// server computes for 2 ms, and so competes for the cores with the bursts and the other tries.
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

const WAIT_MS = 20;
const HASH_MS = 2;
const SIDE_BY_SIDE = 40;
// Longer than a burst. Tries side by side must not keep one beat.
const ROUND = { for: '2500ms', spacing: 'poisson' };
const [role, amount, kind] = [process.argv[2], Number(process.argv[3]), process.argv[4] ?? 'wait'];
const work = (iterations) => pbkdf2Sync('a', 'b', iterations, 32, 'sha256');

function serve(handler) {
  const server = createServer(handler);
  server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }, () => process.send(server.address().port));
}

// What the child processes do. Each ends with its parent.
const children = {
  wait: () => serve((_, response) => setTimeout(() => response.end(), amount)),
  hash: () => serve((_, response) => response.end(work(amount))),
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

async function chatstorm(load, gates, words) {
  const folder = mkdtempSync(join(tmpdir(), 'verdicts-'));
  const groups = { visitors: { arrive: '{{ rate }}', ...load, steps: [{ get: '/', name: 'item' }] } };
  writeFileSync(join(folder, 's.yaml'), JSON.stringify({ params: { rate: '10/s' }, groups, gates }));
  const all = [...words, join(folder, 's.yaml'), '--threads', '1', '--out', folder];
  const failure = await new Promise((done) => execFile(process.env.CHATSTORM ?? 'target/release/chatstorm', all, done));
  if (failure && ![1, 3].includes(failure.code)) throw failure;
  const result = JSON.parse(readFileSync(join(folder, 'result.json')));
  rmSync(folder, { recursive: true });
  return result;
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
  const service = kind === 'wait' ? WAIT_MS : hashIterations();
  bursts();
  const answers = {};
  let started = 0;
  const lane = async () => {
    const old = await start(kind, service);
    const changed = longer > 1 ? await start(kind, Math.round(service * longer)) : old;
    while (started++ < amount) {
      const { comparison, runs } = await chatstorm(ROUND, [], ['compare', '--old', old.url, '--new', changed.url]);
      answers[comparison.answer] = (answers[comparison.answer] ?? 0) + 1;
      const shown = ({ figure, ratio, interval }) => `${figure} ${ratio?.toFixed(2)} [${interval?.map((end) => end.toFixed(2))}]`;
      console.log(`${comparison.answer} after ${runs.length} pairs: ${comparison.figures.map(shown).join(', ')}`);
    }
  };
  await Promise.all(Array.from({ length: Math.min(amount, SIDE_BY_SIDE) }, lane));
  console.log(answers);
}

async function rate() {
  const { url } = await start('queue', amount);
  const words = ['capacity', '--target', url, '--vary', 'rate', '--from', '10', '--to', '2000'];
  const { capacity } = await chatstorm({ for: '3s' }, ['item.p99 < 50ms'], words);
  console.log(capacity.trials.map(({ value, outcome }) => `${value} ${outcome}`).join(', '));
  console.log(`holds ${capacity.holds}, fails ${capacity.fails}, in ${capacity.trials.length} trials`);
}

const experiments = { same: () => compare(1), slower: () => compare(1.25), rate };
if (process.send) {
  process.on('disconnect', () => process.exit());
  children[role]();
} else if (Object.hasOwn(experiments, role) && amount > 0 && ['wait', 'hash'].includes(kind)) {
  await experiments[role]();
  process.exit();
} else {
  console.error('usage: node bench/verdicts.mjs same|slower TRIES [wait|hash], or rate PER_SECOND');
  process.exit(2);
}
