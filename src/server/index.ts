import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { type AddressInfo, isIPv6, type Socket } from 'node:net';
import { isLoopback } from '../brokers/remote/address.js';
import type { Broker } from '../core/broker/broker.js';
import { EvtError, invalid, messageOf, quoted } from '../core/errors.js';
import { runScheduler } from '../core/schedules/scheduler.js';
import { Callbacks } from './callbacks/callbacks.js';
import { serveRequest } from './http/routes.js';
import { type Key, localKey } from './keys.js';
import { type Policy, Service } from './service.js';
import { upgrade, WebSocketAwareRequest } from './upgrade.js';

const HEARTBEAT_MS = 5000;
/** The idle timeout. It exceeds a load balancer's usual 60 s, so that the balancer closes idle connections first. */
const KEEP_ALIVE_MS = 65_000;
/** How long in-progress requests get to finish when the server stops. */
const LAST_REQUESTS_MS = 2000;
const LEAST_PUBLIC_KEY_LENGTH = 16;

export interface ServerOptions extends Partial<Omit<Policy, 'localOnly'>> {
  host?: string | undefined;
  /** Port 0 chooses any free port. */
  port: number;
  /** The accepted API keys. If there are none, the server writes an operate key to a file for local clients. */
  keys?: Key[] | undefined;
  tls?: { cert: Buffer; key: Buffer } | undefined;
  /** Whether a reverse proxy terminates TLS for this server. */
  behindProxy?: boolean | undefined;
}

export interface RunningServer {
  url: string;
  port: number;
  /** The path of the generated key's file, if the server was given no keys. */
  keyPath: string | undefined;
  /** Stops the server, and resolves once it no longer uses the broker. The caller must close the broker. */
  close(): Promise<void>;
}

function checkExposure(host: string, { tls, behindProxy, keys = [] }: ServerOptions): void {
  if (!isLoopback(host) && !tls && !behindProxy) {
    throw invalid(
      `On ${quoted(host)} keys and events would cross the network unencrypted`,
      'Give --tls-cert and --tls-key, or --behind-proxy if a proxy in front does TLS.',
    );
  }
  const weak = keys.find(({ secret }) => secret.length < LEAST_PUBLIC_KEY_LENGTH);
  if (weak && (behindProxy || !isLoopback(host))) {
    throw invalid(
      `Key ${quoted(weak.name)} is too short for a server on the network: use ${LEAST_PUBLIC_KEY_LENGTH} characters or more`,
      'Make one: openssl rand -hex 24',
    );
  }
}

function httpServer({ tls }: ServerOptions): Server {
  try {
    const options = { IncomingMessage: WebSocketAwareRequest };
    return tls ? createSecureServer({ ...options, ...tls }) : createServer(options);
  } catch (error) {
    throw invalid(
      `Cannot use the certificate and its key: ${messageOf(error)}`,
      'Both must be PEM files, and the key must have no passphrase.',
    );
  }
}

async function listen(server: Server, host: string, port: number): Promise<number> {
  await once(server.listen({ host, port, backlog: 4096 }), 'listening').catch((error: NodeJS.ErrnoException) => {
    const isTaken = error.code === 'EADDRINUSE';
    throw new EvtError(
      'failed',
      `Cannot listen on ${host}, port ${port}: ${isTaken ? 'it is in use' : error.message}`,
      {
        hint: isTaken ? 'Stop what is using it, or choose another with --port.' : undefined,
      },
    );
  });
  return (server.address() as AddressInfo).port;
}

/** Serves a broker on one TCP port, and runs the broker's schedules. */
export async function startServer(broker: Broker, options: ServerOptions): Promise<RunningServer> {
  const { host = '127.0.0.1', keys = [], onProblem = () => undefined } = options;
  checkExposure(host, options);
  const service = new Service(broker, {
    anonymousRead: options.anonymousRead ?? false,
    localOnly: isLoopback(host) && !options.behindProxy,
    origins: options.origins ?? [],
    callbackPrefixes: options.callbackPrefixes ?? [],
    heartbeatMs: options.heartbeatMs ?? HEARTBEAT_MS,
    onProblem,
  });
  for (const key of keys) service.keys.add(key);
  const callbacks = new Callbacks(service);
  const server = httpServer(options)
    .on('request', (request, response) => service.track(serveRequest(service, callbacks, request, response)))
    .on('upgrade', (request, socket, head) => service.track(upgrade(service, request, socket as Socket, head)));
  server.keepAliveTimeout = KEEP_ALIVE_MS;
  const port = await listen(server, host, options.port);
  server.on('error', onProblem);

  const close = async () => {
    server.close();
    const timer = setTimeout(() => server.closeAllConnections(), LAST_REQUESTS_MS);
    await service.stop();
    clearTimeout(timer);
    server.closeAllConnections();
  };
  try {
    const made = keys.length === 0 ? localKey(port) : undefined;
    if (made) service.keys.add(made);
    service.track(runScheduler(broker, { onProblem }, service.stopping));
    service.track(callbacks.watch());
    const url = `${options.tls ? 'wss' : 'ws'}://${isIPv6(host) ? `[${host}]` : host}:${port}`;
    return { url, port, keyPath: made?.path, close };
  } catch (error) {
    await close();
    throw error;
  }
}
