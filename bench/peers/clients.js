// The loads of listen.yaml and talk.yaml on each protocol's own Node client, with a latency sample
// for each delivery. It prints how many it took, and how far off its schedule it sent.
//
//   node clients.js '{"url": …, "protocol": …, and the scenario's params}'
import { createHistogram, performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import WebSocket from 'ws';

/** @type {{ url: string, protocol: string, job: string, users: number, room_size: number, size: number, rounds: number, interval_ms: number, deflate: boolean, together: boolean }} */
const load = JSON.parse(process.argv[2]);
const socketUrl = load.url.replace('http', 'ws');
const [latency, offSchedule] = [createHistogram(), createHistogram()];
const nowUs = () => Math.round(performance.now() * 1000);
const message = () => `{"t":${nowUs()},"text":"${'x'.repeat(load.size - 20)}"}`;
/** @type {(message: { t: number }) => void} */
const record = ({ t }) => latency.record(Math.max(1, nowUs() - t));
/** Where the client hands over bytes or text, the time is read without parsing it all. @type {(data: { slice(from: number, to: number): unknown }) => void} */
const scan = (data) => record({ t: parseInt(String(data.slice(5, 20))) });

// What the browser clients expect to find.
const quiet = { addEventListener() {}, removeEventListener() {} };
Object.assign(globalThis, { WebSocket, ...quiet });

/** @type {(path: string) => Promise<WebSocket>} */
const dial = (path) =>
  new Promise((resolve) => {
    const socket = new WebSocket(socketUrl + path, { perMessageDeflate: load.deflate, skipUTF8Validation: true });
    socket.once('open', () => resolve(socket));
  });

/** Each resolves once one user has subscribed. @type {Record<string, () => Promise<unknown>>} */
const CLIENTS = {
  websocket: async () => (await dial('/')).on('message', (data) => scan(/** @type {Buffer} */ (data))),
  async socketio() {
    const socket = (await import('socket.io-client')).io(load.url, { transports: ['websocket'], forceNew: true });
    await new Promise((done) => socket.on('said', record).on('connect', () => done(null)));
  },
  async phoenix() {
    const socket = new (await import('phoenix')).Socket(`${socketUrl}/socket`, { transport: WebSocket });
    const channel = socket.channel('lobby');
    socket.connect();
    channel.on('said', record);
    await new Promise((done) => channel.join().receive('ok', done));
  },
  async actioncable() {
    const { createConsumer } = (await import('@rails/actioncable')).default;
    await new Promise((done) => createConsumer(socketUrl).subscriptions.create('lobby', { received: record, connected: () => done(null) }));
  },
  async signalr() {
    const { HubConnectionBuilder, HttpTransportType, LogLevel } = await import('@microsoft/signalr');
    const direct = { skipNegotiation: true, transport: HttpTransportType.WebSockets };
    const hub = new HubConnectionBuilder().withUrl(load.url, direct).configureLogging(LogLevel.None).build();
    hub.on('said', record);
    await hub.start();
  },
  async 'graphql-ws'() {
    const client = (await import('graphql-ws')).createClient({ url: socketUrl, webSocketImpl: WebSocket });
    client.subscribe({ query: 'subscription { said }' }, { next: (/** @type {any} */ { data }) => record(data.said), error() {}, complete() {} });
    await new Promise((done) => client.on('connected', done));
  },
  async stomp() {
    const client = new (await import('@stomp/stompjs')).Client({ brokerURL: socketUrl });
    await new Promise((done) => Object.assign(client, { onConnect: done }).activate());
    client.subscribe('/topic/lobby', (frame) => scan(frame.body));
  },
  async mqtt() {
    const client = await (await import('mqtt')).default.connectAsync(socketUrl);
    await client.on('message', (_, payload) => scan(payload)).subscribeAsync('lobby');
  },
  async nats() {
    const connection = await (await import('@nats-io/nats-core')).wsconnect({ servers: socketUrl });
    connection.subscribe('lobby', { callback: (_, received) => scan(received.string()) });
    await connection.flush();
  },
  async sse() {
    const source = new (await import('eventsource')).EventSource(load.url);
    source.onmessage = (event) => scan(event.data);
    await new Promise((done) => (source.onopen = done));
  },
};

/** @type {(offsetMs: number, act: (round: number) => unknown) => Promise<void>} */
async function every(offsetMs, act) {
  const start = performance.now() + offsetMs;
  for (let round = 0; round < load.rounds; round++) {
    const due = start + round * load.interval_ms;
    await sleep(Math.max(0, due - performance.now()));
    offSchedule.record(Math.max(1, Math.abs(nowUs() - Math.round(due * 1000))));
    await act(round);
  }
}

async function listen() {
  for (let user = 0; user < load.users; user++) await CLIENTS[load.protocol]();
  const { request } = await import(load.url.startsWith('https') ? 'node:https' : 'node:http');
  await every(200, () => new Promise((done) => request(load.url, { method: 'POST' }, (/** @type {any} */ reply) => done(reply.resume())).end(message())));
}

async function talk() {
  const sockets = [];
  for (let user = 0; user < load.users; user++) sockets.push(await dial(`/?room=${Math.floor(user / load.room_size)}`));
  /** @type {(socket: WebSocket, id: number) => Promise<void>} */
  const ask = (socket, id) =>
    new Promise((done) => {
      const t = nowUs();
      socket.once('message', (data) => JSON.parse(String(data)).id === id && done(record({ t })));
      socket.send(JSON.stringify({ type: 'ask', id }));
    });
  const chat = (/** @type {WebSocket} */ socket) => {
    if (load.job !== 'ask') socket.on('message', (data) => scan(/** @type {Buffer} */ (data)));
    return every(load.together ? 0 : Math.random() * load.interval_ms, (round) => (load.job === 'ask' ? ask(socket, round) : socket.send(message())));
  };
  await Promise.all(sockets.map(chat));
}

await (load.job === 'listen' ? listen() : talk());
await sleep(500);
console.log(JSON.stringify({ samples: latency.count, off_p99_us: offSchedule.percentile(99) }));
process.exit();
