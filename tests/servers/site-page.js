// The page of site.js. It talks Socket.IO if its URL ends in #socketio.
/* global document, location */

async function call(method, path, headers, body) {
  headers = { ...headers, ...(body && { 'Content-Type': 'application/json' }) };
  return (await fetch(path, { method, headers, body: JSON.stringify(body) })).json();
}

function plain(token) {
  const socket = new WebSocket(`ws://${location.host}/ws?token=${encodeURIComponent(token)}`, 'chat');
  const next = (type) =>
    new Promise((resolve) => {
      socket.addEventListener('message', ({ data }) => JSON.parse(data).type === type && resolve(JSON.parse(data)));
    });
  const send = (type, data) => socket.send(JSON.stringify({ type, ...data }));
  return { welcome: next('welcome'), send, join: (data) => (send('join', data), next('joined')) };
}

async function socketio(token) {
  const { io } = await import('/socket.io/socket.io.esm.min.js');
  const socket = io('/chat', { auth: { token } });
  const upgraded = new Promise((resolve) => socket.io.engine.once('upgrade', resolve));
  return {
    welcome: new Promise((resolve) => socket.once('welcome', resolve)),
    send: (event, data) => upgraded.then(() => socket.emit(event, data)),
    join: (data) => socket.emitWithAck('join', data),
  };
}

document.querySelector('button').onclick = async () => {
  await fetch(`http://localhost:${location.port}/collect`, { mode: 'no-cors' });
  const [csrf, password] = [document.querySelector('meta').content, document.querySelector('input').value];
  const { token } = (await call('POST', '/api/login', { 'X-CSRF-Token': csrf }, { name: 'ann', password })).data;
  const headers = { Authorization: `Bearer ${token}`, 'X-XSRF-Token': decodeURIComponent(document.cookie.split('=')[1]) };
  const room = await call('POST', '/api/rooms', headers, { title: 'Lunch' });
  const chat = await (location.hash === '#socketio' ? socketio : plain)(token);
  const { seat } = await chat.join({ session: (await chat.welcome).session, room_id: room.id });
  for (const text of ['{{ env.HOME }} {{{ 1 }} {% raw %}', 'no: "yes" \\ # 語\n\u001b[31m']) {
    await chat.send('say', { seat, text, client_msg_id: crypto.randomUUID() });
    await new Promise((resolve) => setTimeout(resolve, 300));
  }
  await call('DELETE', `/api/rooms/${room.id}?seat=${seat}`, headers);
  document.title = 'done';
};
