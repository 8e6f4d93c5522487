// What the test servers share: each runs a script from its test, and ends with that test.

/** Runs the script in argv with `names` in scope, listens on a free port, and prints it. */
export function host(server, names) {
  const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  // Stops the event loop, as a long pause for garbage collection would.
  const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
  const scope = { sleep, block, ...names };
  new Function(...Object.keys(scope), process.argv[2] ?? '')(...Object.values(scope));
  server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }, () => console.log(server.address().port));
  process.stdin.on('close', () => process.exit()).resume();
}
