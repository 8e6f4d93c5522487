# For each key: what it means, and the shape of its value.
scenario:
  groups: [The groups of users by name., groups]
  name: [Shown in the report., text]
  about: [One line on what the scenario tests., text]
  params: [Defaults that --set and variants override., optional_mapping]
  target: ["A URL, or { reference: NAME } with its settings."]
  protocol: [What connections speak., protocol]
  variants: [Params by name. Each variant runs in turn., variants]
  gates: ["Comparisons that must hold, such as delivery.p99 < 250ms.", gates]
  stop_unless: [Gates that stop the run as soon as one fails., gates]
  warmup: [Samples that end this early are left out of percentiles., duration]
  headlines: [Figures for the top of the report by label., optional_mapping]
  sweep: [One param and the values to run it at., optional_mapping]
  drain: [How long a silence ends the wait for what is still owed., duration]
  max_lag: [How far the generator may fall behind., duration]
  scrape: [A Prometheus endpoint to sample during the run., scrape_or_urls]
  include: ["Files whose actions, params, headers, protocol and target are brought in."]
  actions: [Lists of steps by name. A do step runs one., actions]
  headers: [Headers for every group's requests., optional_mapping]
  setup: [Steps that one user runs before each run., steps]
  teardown: [Steps that the same user runs after each run., steps]
  needs: ["The actions that an API file must have, and what they must save."]
  budgets: ["Gates by label, with what a failure means and its cure.", budgets]
  over_budget: [The budgets that each variant is meant to break., optional_mapping]
  reference: [More of these keys that apply only without --api., optional_mapping]
budget:
  gate: [A comparison that must hold., text]
  means: [What a failure means., text]
  cure: [The known cure., text]
  if: [Judge it only when this expression is true., text]
do:
  args: [Values that the action sees as args., optional_mapping]
group:
  setup: [What each user does before the clock starts., steps]
  steps: [What each user does., steps]
  users: [How many users there are., count]
  ramp: [The time over which the users start., duration]
  arrive: ["A rate of new users, such as 500/s.", rate]
  for: [How long users keep arriving., duration]
  stages: ["How the load changes, such as { ramp: 30s, to: 500/s }.", stages]
  spacing: [Whether users come evenly or at random., spacing]
  data: [A CSV file with a row for each user., text]
  cycle: [Use the rows again when there are too few., flag]
  headers: [Headers for all of the group's requests., optional_mapping]
  http_connections: [Whether users share idle HTTP connections., http_connections]
  reconnect: [Back off and connect again after a drop., reconnect_or_flag]
  goose: [Goose code that takes the users over after their steps., goose]
goose:
  for: [How long the code runs., duration]
  scenarios: [The names of its Goose scenarios.]
  actions: [Steps that the code may run by name., named_steps]
  latencies: [The names of its requests that gates use.]
reconnect:
  steps: [The steps that bring a user back., steps]
  backoff: ["The first pause and the longest, such as 100ms..5s.", duration]
  attempts: [How many tries before the user gives up., count]
source:
  at: [A JSON path., path]
  header: [A header of the reply., text]
  cookie: [A cookie that the reply sets or that the user holds., text]
  regex: [A regular expression. Its first group is saved., text]
  default: [The value when the reply has none.]
choice:
  weight: [This choice's share., text]
  steps: [What this choice does., steps_or_none]
scrape:
  url: [The endpoint or a list of them.]
  every: [The time between samples., duration]
  series: [The metrics to follow by name., optional_mapping]
step:
  connect: [Open a connection at this path or URL., text]
  send: ["Send one frame: text as it is, and a mapping or a list as JSON."]
  emit: [Send the protocol's named event or call., text]
  publish: [Publish to this topic., text]
  subscribe: ["Subscribe to this topic, then listen.", text]
  unsubscribe: ["Be owed nothing newer on this topic, then leave it.", text]
  expect: [Wait for a frame that holds this text or these fields., pattern]
  get: &http [Make an HTTP request to this path or URL., text]
  post: *http
  put: *http
  patch: *http
  delete: *http
  listen: [Be owed every stamp that others send on these channels.]
  unlisten: ["Be owed nothing newer on these channels, and wait for what is still owed."]
  watch: [Follow a counter in this user's frames., text]
  react: [Act whenever a frame holds this text or these fields., pattern]
  disconnect: ["Wait for what is owed, then close."]
  pause_reading: [Stop reading for this long., duration]
  offline: ["Cut the connection for this long, stay a member, and come back.", duration]
  barrier: [Wait for every user whose steps name this barrier., text]
  wait: ["Pause for a time, or for a range such as 1s..3s.", duration]
  every: [Run rounds on a fixed schedule., duration]
  repeat: ["Run rounds back to back: a number, or forever.", rounds]
  for_each: [Run the steps for each item of a list.]
  pick: [Run one of several weighted lists of steps., choices]
  timed: [Time these steps together under this name., text]
  background: [Run these steps beside the user's others., steps]
  probe: [Time how long a write takes to show in a read., text]
  do: [Run the action of this name., text]
  steps: [Run these steps as one block., steps]
  assert: [Fail unless this expression is true., text]
  record: [Add values to figures of your own by name., optional_mapping]
  set: [Give names to values., optional_mapping]
  mark: [Put a labelled line on the timeline.]
  exec: [Run a program and its arguments. Needs --allow-exec., words]
option:
  if: [Take the step only when this expression is true., text]
  headers: [Headers to send., optional_mapping]
  subprotocols: [WebSocket subprotocols to offer.]
  auth: [The protocol's own login.]
  namespace: [The Socket.IO namespace., text]
  as: [A name for this connection., text]
  "on": ["The connection to use, which is the device.", text]
  name: [The latency that this step is timed under., text]
  timeout: [How long to wait., duration]
  max_frame: [The largest frame to accept., text]
  fail_on: [Frames that are the server's refusal., pattern]
  message: [What to say when it is false., text]
  count: [A JSON path. Each value there counts as one., path]
  may_close: [A close by the server is not an error., flag]
  deflate: [Offer permessage-deflate., flag]
  heartbeat: [The time between the client's heartbeats., duration]
  version: [The version of MQTT., text]
  polling: [Start Socket.IO on HTTP polling., flag]
  skip_negotiation: [Leave SignalR's negotiation out., flag]
  binary: ["Send bytes: true for the text's own, or hex or base64 to decode it.", text]
  event: [The event to publish as., text]
  qos: [MQTT's quality of service., count]
  channel: ["The channel to listen on, if not the topic."]
  ready: [The frame or the delay after which the subscription or the event stream counts., pattern]
  redirects: [Follow redirects., flag]
  bump: [Add one to what this counter should become., text]
  data: [What to send with it.]
  args: [A list of arguments.]
  ack: [Wait for the acknowledgement., flag]
  check: [Text or fields that the reply must hold., pattern]
  save: [Values to keep from the reply by name., saves]
  optional: [Go on if no such frame comes., flag]
  json: [A body to send as JSON.]
  form: [Fields to send as a form.]
  body: [A body to send as it is.]
  file: [A file to send as the body., text]
  random_bytes: [The size of a random body., text]
  status: [The status or statuses to accept.]
  audit: ["Count the reply as an incoming frame, or as history.", audit]
  history: ["Frames that are history: a pattern, or on_join for all that comes on joining.", pattern]
  own: [The user is owed what it sends itself., flag]
  intact: [The text must arrive as it was sent., flag]
  order: [The order that messages must come in., order]
  match: [Only frames that hold this text or these fields., pattern]
  at: [A JSON path to where the value is., path]
  decode: [How the payload is wrapped., text]
  from: [The counter's value before the first bump., text]
  steps: [The steps inside., steps]
  share: [Values that others can read under shared., optional_mapping]
  times: [How many rounds., count]
  for: [How long the rounds go on., duration]
  together: [All users keep the same beat., flag]
  until: [Stop when this expression is true., text]
  write: [Steps that write the probe's word., steps]
  read: [Steps that look for the probe's word., steps]
  interval: [The time between reads., duration]
shapes:
  template: &template { type: string, pattern: '[{][{]' }
  text: { type: [string, number, boolean] }
  pattern: { type: [string, number, boolean, object, array] }
  count: &count { anyOf: [{ type: integer, minimum: 0 }, { type: string, pattern: '^ *[0-9]|[{][{]' }] }
  rounds: { anyOf: [{ const: forever }, *count] }
  flag: &flag { anyOf: [{ type: boolean }, { enum: ["yes", "no", "on", "off"] }, *template] }
  audit: { anyOf: [{ const: history }, *flag] }
  order: { anyOf: [enum: [sender, total, none], *template] }
  duration: { anyOf: [{ const: 0 }, { type: string, pattern: '^ *[0-9.]+ *[A-Za-zµμ]|^0$|[{][{]' }] }
  rate: { type: string, pattern: '/|[{][{]' }
  path: { type: string, pattern: '^[$]|[{][{]' }
  words: { type: array, minItems: 1 }
  optional_mapping: &mapping { type: [object, "null"] }
  variants: { type: [object, "null"], additionalProperties: *mapping }
  gates: { type: [array, string, "null"], items: { type: string } }
  protocol: { anyOf: [$ref: "#/definitions/protocol_name", *template] }
  http_connections: { anyOf: [enum: [shared, per_user], *template] }
  spacing: { anyOf: [enum: [even, poisson], *template] }
  stages:
    type: array
    minItems: 1
    items: { type: object, propertyNames: { enum: [ramp, hold, spike, to] } }
  groups: { type: object, minProperties: 1, additionalProperties: { $ref: "#/definitions/group" } }
  steps: { type: array, minItems: 1, items: &step { $ref: "#/definitions/step" } }
  named_steps: { type: object, additionalProperties: { $ref: "#/definitions/steps" } }
  actions: { type: object, additionalProperties: { type: [array, "null"], items: *step } }
  budgets: { type: object, additionalProperties: { $ref: "#/definitions/budget" } }
  steps_or_none: { type: array, items: *step }
  choices: { type: array, minItems: 1, items: { $ref: "#/definitions/choice" } }
  saves:
    type: [object, "null"]
    additionalProperties: { anyOf: [$ref: "#/definitions/path", $ref: "#/definitions/source"] }
  reconnect_or_flag: { anyOf: [$ref: "#/definitions/reconnect", *flag, type: "null"] }
  scrape_or_urls: { anyOf: [$ref: "#/definitions/scrape", type: [string, array]] }
