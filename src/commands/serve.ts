import { checkKey, DEFAULT_PORT } from '../brokers/remote/address.js';
import { EvtError, fileProblem, invalid, messageOf, quoted } from '../core/errors.js';
import { readSmallFile } from '../core/small-file.js';
import { parseDuration } from '../core/time/durations.js';
import { Wakeup } from '../core/time/waiting.js';
import { type Key, ROLES, type Role } from '../server/keys.js';
import type { Context } from './runtime/context.js';
import type { Verb } from './runtime/verb.js';

interface ServeFlags {
  host?: string;
  port?: number;
  key?: Key[];
  anonymousRead?: boolean;
  tlsCert?: Buffer;
  tlsKey?: Buffer;
  behindProxy?: boolean;
  allowOrigin?: string[];
  allowCallback?: URL[];
  heartbeat?: number;
}

export function define(program: Verb): void {
  program
    .verb('serve', 'put the broker behind one port, for evt, the SDK and CloudEvents over HTTP')
    .option('--host <address>', 'where to listen (default: 127.0.0.1)')
    .flag('--port <n>', `0 takes any free one (default: ${DEFAULT_PORT})`, parsePort)
    .repeated('--key <name:role:variable>', `a key, read from the variable; roles: ${ROLES.join(', ')}`, parseKey)
    .option('--anonymous-read', 'let callers without a key look, and nothing more')
    .flag('--tls-cert <file>', 'the certificate and its chain, as PEM', readPem)
    .flag('--tls-key <file>', "the certificate's private key, as PEM", readPem)
    .option('--behind-proxy', 'a proxy in front does TLS, so another address may be served without it')
    .repeated('--allow-origin <origin>', 'let web pages from this origin call', (text) => parseWebUrl(text).origin)
    .repeated('--allow-callback <prefix>', 'let ?callback= post replies to URLs under this one', parseWebUrl)
    .flag('--heartbeat <duration>', 'drop a connection that is silent for three of these (default: 5s)', parseHeartbeat)
    .examples(
      'evt serve',
      `evt tail --url ws://127.0.0.1:${DEFAULT_PORT}`,
      'evt serve --key shop:publish:SHOP_KEY --key billing:consume:BILLING_KEY',
      'evt serve --host 0.0.0.0 --tls-cert cert.pem --tls-key key.pem',
    )
    .run(run);
}

function parsePort(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw invalid(`${quoted(text)} is not a port`, 'Give a number from 0 to 65535.');
}

function parseHeartbeat(text: string): number {
  const heartbeatMs = parseDuration(text);
  if (heartbeatMs >= 50 && heartbeatMs <= 3_600_000) return heartbeatMs;
  throw invalid('It must be between 50ms and 1h');
}

/** Parses `name:role:VARIABLE`. Errors never quote VARIABLE, in case the key itself was typed there. */
function parseKey(text: string): Key {
  const [, name, role, variable] = /^([\w.@-]{1,64}):([^:]*):(.+)$/.exec(text) ?? [];
  const hint = 'Write it like shop:publish:SHOP_KEY, and put the key itself in the variable SHOP_KEY.';
  if (name === undefined || variable === undefined) throw invalid('It needs a name, a role and a variable', hint);
  if (!ROLES.includes(role as Role)) throw invalid(`The role of ${quoted(name)} is none of ${ROLES.join(', ')}`, hint);
  const secret = process.env[variable];
  if (!secret) throw invalid(`The variable for ${quoted(name)} is not set`, hint);
  return { name, role: role as Role, secret: checkKey(secret) };
}

function parseWebUrl(text: string): URL {
  const url = /^https?:\/\/[^*@?#]+$/i.test(text) && URL.canParse(text) ? new URL(text) : undefined;
  if (url) return url;
  throw invalid('It must be an http:// or https:// URL with no wildcard, user or query', 'Such as https://example.com');
}

function readPem(path: string): Buffer {
  try {
    return readSmallFile(path);
  } catch (error) {
    throw invalid(`Cannot read ${path}: ${fileProblem(error)}`);
  }
}

async function run(context: Context, { tlsCert: cert, tlsKey: key, ...flags }: ServeFlags): Promise<void> {
  const { io, signal, target } = context;
  if (!cert !== !key) throw invalid('--tls-cert and --tls-key go together');
  if (/^wss?:/i.test(target.url)) {
    throw new EvtError('invalid', 'The broker to serve is itself an evt serve', {
      hint: 'EVT_URL or the current context is set for clients. Unset it, or name the broker with --url.',
    });
  }
  const keys = flags.key ?? [];
  if (target.apiKey !== undefined) keys.push({ name: 'EVT_API_KEY', role: 'operate', secret: checkKey(target.apiKey) });
  const { startServer } = await import('../server/index.js');
  const server = await startServer(await context.broker({ retriesConnect: true, keepsPayloads: true }), {
    ...flags,
    port: flags.port ?? DEFAULT_PORT,
    keys,
    tls: cert && key && { cert, key },
    origins: flags.allowOrigin,
    callbackPrefixes: flags.allowCallback,
    heartbeatMs: flags.heartbeat,
    onProblem: (error) => io.printNote(messageOf(error), 'yellow'),
  });
  try {
    const { url, keyPath } = server;
    const [broker, events] = [await context.targetLabel(), `${url.replace(/^ws/, 'http')}/events`];
    await io.result({ url, events, broker, keyFile: keyPath ?? null }, `Serving ${broker} on ${url}`);
    io.printNote(`Events come in at POST ${events}`, 'dim');
    if (keyPath) io.printNote(`The key is in ${keyPath}, where your own clients of 127.0.0.1 find it`, 'dim');
    await new Wakeup().wait(signal);
  } finally {
    await server.close();
  }
}
