import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { expect, onTestFinished } from 'vitest';
import { WebSocket } from 'ws';
import { decode } from '../../src/brokers/remote/protocol.js';
import { TYPES_RECORD } from '../../src/core/validation/event-types.js';
import { startServer } from '../../src/server/index.js';
import { ROLES } from '../../src/server/keys.js';
import { open } from '../support/broker.js';
import { type RunOptions, start } from '../support/cli.js';

export const bearer = (role: string | null) => (role ? { authorization: `Bearer ${role}-secret` } : {});
export const STRUCTURED = { 'content-type': 'application/cloudevents+json' };
export const BATCH = { 'content-type': 'application/cloudevents-batch+json' };
export const cloudEvent = (id, more = {}) => ({
  specversion: '1.0',
  id: `${id}`,
  source: '/t',
  type: 'Order.created',
  ...more,
});

/** Starts a server in this process, with one API key for each role, named after the role. */
export async function serving({ broker: given = undefined, ...options } = {}) {
  const broker = given ?? (await open('memory:'));
  const problems = [];
  const keys = ROLES.map((role) => ({ name: role, role, secret: `${role}-secret` }));
  const server = await startServer(broker, { port: 0, keys, onProblem: (error) => problems.push(error), ...options });
  onTestFinished(() => server.close());
  const http = server.url.replace(/^ws/, 'http');
  return {
    ...server,
    broker,
    http,
    problems,
    as: (role: string | null, more = {}) => open(server.url, { apiKey: role ? `${role}-secret` : undefined, ...more }),
    declare: (types: object) => broker.records.write({ ...TYPES_RECORD, value: JSON.stringify(types) }),
    async post(body, { headers = STRUCTURED as object, role = 'operate' as string | null, query = '' } = {}) {
      const response = await fetch(`${http}/events${query}`, {
        method: 'POST',
        headers: { ...bearer(role), ...headers },
        body: typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body),
      });
      const text = await response.text();
      return { status: response.status, headers: response.headers, text, body: text && JSON.parse(text) };
    },
  };
}

/** Starts the real `evt serve`, and waits until it is ready. */
export async function serveCommand(words = '--port 0', options?: RunOptions) {
  const running = start(`serve -o json ${words}`, options);
  await expect.poll(() => running.lines.length > 0 || running.code !== null, { interval: 5 }).toBe(true);
  expect(running.code, running.stderr).toBeNull();
  const [{ url, events, keyFile }] = running.records;
  return Object.assign(running, { url, events, keyFile, port: Number(new URL(url).port) });
}

/** Opens a WebSocket without evt's client. Rejects with the HTTP status if the server refuses the upgrade. */
export async function bareSocket(url: string, subprotocol: string, role: string | null = 'operate', headers = {}) {
  const socket = new WebSocket(url, subprotocol, { headers: { ...bearer(role), ...headers } });
  const received = [];
  socket.on('message', (message: Buffer) => received.push(decode(message).head)).on('error', () => undefined);
  const closed = new Promise((resolve) => socket.on('close', (code, reason) => resolve({ code, reason: `${reason}` })));
  onTestFinished(() => socket.terminate());
  await once(socket, 'open');
  let lastId = 0;
  const send = (method: string, args: unknown[], lines?: string) => {
    socket.send(JSON.stringify({ type: 'call', id: ++lastId, method, args }) + (lines ? `\n${lines}` : ''));
    return lastId;
  };
  const call = async (method: string, args: unknown[], lines?: string) => {
    const id = send(method, args, lines);
    await expect.poll(() => received.some((one) => one.id === id), { interval: 2 }).toBe(true);
    return received.find((one) => one.id === id);
  };
  return { socket, received, closed, send, call };
}

/** Starts a TCP proxy that can break its current connections. Later connections are unaffected. */
export async function unreliableProxy(port: number) {
  const pairs = new Set<{ client: Socket; server: Socket }>();
  const proxy = createServer((client) => {
    const server = connect(port, '127.0.0.1');
    for (const socket of [client, server]) socket.on('error', () => undefined);
    client.pipe(server).pipe(client);
    pairs.add({ client, server });
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  const each = (act) => () => {
    for (const pair of pairs) act(pair);
  };
  const cut = each(({ client, server }) => [client.destroy(), server.destroy()]);
  onTestFinished(() => {
    cut();
    proxy.close();
  });
  return {
    url: `ws://127.0.0.1:${(proxy.address() as AddressInfo).port}`,
    cut,
    silence: each(({ client, server }) => [client.unpipe().resume(), server.unpipe().resume()]),
    dropAnswers: each(({ server }) => server.unpipe().resume()),
  };
}

/** Starts an HTTP server that records requests. `answer` returns `[status, body, headers]`, or nothing to hang up. */
export async function webhook(answer = (_request, _number: number): unknown => [204], port = 0) {
  const requests = [];
  const server = createHttpServer(async (incoming, response) => {
    const bytes = Buffer.concat(await incoming.toArray());
    const request = { url: incoming.url, headers: incoming.headers, bytes, body: `${bytes}`, at: Date.now() };
    const [status, body, headers] = ((await answer(request, requests.push(request))) as unknown[]) ?? [];
    if (status) response.writeHead(status as number, headers as never).end(body as never);
    else response.destroy();
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, requests };
}
