// Measures how often `compare` and `capacity` are right, against servers whose truth is known.
//
//   node bench/verdicts.mjs same 40      a server against itself, while bursts load every core
//   node bench/verdicts.mjs slower 20    against one that does 25% more work, under the same bursts
//   node bench/verdicts.mjs rate 500     `capacity` on a queue that serves 500 requests a second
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

const SERVICE_MS = 2;
const SIDE_BY_SIDE = 5;
const [role, amount] = [process.argv[2], Number(process.argv[3])];
const work = (iterations) => pbkdf2Sync('a', 'b', iterations, 32, 'sha256');

function serve(handler) {
  const server = createServer(handler);
  server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }, () => process.send(server.address().port));
}

// What the child processes do. Each ends with its parent.
const children = {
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

async function chatstorm(length, gates, words) {
  const folder = mkdtempSync(join(tmpdir(), 'verdicts-'));
  const groups = { visitors: { arrive: '{{ rate }}', for: length, steps: [{ get: '/', name: 'item' }] } };
  writeFileSync(join(folder, 's.yaml'), JSON.stringify({ params: { rate: '50/s' }, groups, gates }));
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

async function compare(moreWork) {
  const timed = () => {
    const began = performance.now();
    work(10_000);
    return performance.now() - began;
  };
  const iterations = Math.round((10_000 * SERVICE_MS) / Math.min(...Array.from({ length: 20 }, timed)));
  bursts();
  const answers = {};
  let started = 0;
  const lane = async () => {
    const old = await start('hash', iterations);
    const changed = moreWork > 1 ? await start('hash', Math.round(iterations * moreWork)) : old;
    while (started++ < amount) {
      const { comparison, runs } = await chatstorm('600ms', [], ['compare', '--old', old.url, '--new', changed.url]);
      answers[comparison.answer] = (answers[comparison.answer] ?? 0) + 1;
      const shown = ({ figure, ratio, interval }) => `${figure} ${ratio?.toFixed(2)} [${interval?.map((end) => end.toFixed(2))}]`;
      console.log(`${comparison.answer} after ${runs.length} pairs: ${comparison.figures.map(shown).join(', ')}`);
    }
  };
  await Promise.all(Array.from({ length: SIDE_BY_SIDE }, lane));
  console.log(answers);
}

async function rate() {
  const { url } = await start('queue', amount);
  const words = ['capacity', '--target', url, '--vary', 'rate', '--from', '10', '--to', '2000'];
  const { capacity } = await chatstorm('3s', ['item.p99 < 50ms'], words);
  console.log(capacity.trials.map(({ value, outcome }) => `${value} ${outcome}`).join(', '));
  console.log(`holds ${capacity.holds}, fails ${capacity.fails}, in ${capacity.trials.length} trials`);
}

const experiments = { same: () => compare(1), slower: () => compare(1.25), rate };
if (process.send) {
  process.on('disconnect', () => process.exit());
  children[role]();
} else if (Object.hasOwn(experiments, role) && amount > 0) {
  await experiments[role]();
  process.exit();
} else {
  console.error('usage: node bench/verdicts.mjs same TRIES | slower TRIES | rate PER_SECOND');
  process.exit(2);
}
