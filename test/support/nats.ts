import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { connect } from '@nats-io/transport-node';
import { onTestFinished } from 'vitest';
import { openBroker } from '../../src/brokers/open.js';
import { poll } from '../../src/core/time/waiting.js';
import { freePort } from './free-port.js';
import { PROGRAMS, USES_NEWEST } from './programs.js';

/** The path of nats-server, or undefined if it is not installed. Suites use `describe.skipIf(!NATS_SERVER)`. */
export const NATS_SERVER = PROGRAMS[USES_NEWEST ? 'nats-server 2.15' : "the system's nats-server"];

/**
 * Starts a JetStream server on loopback, and kills it when the test ends. `config` is appended to the configuration
 * file. `files` holds the server's initial stored files, in base64 by path.
 */
export async function startNats(config = '', files: Record<string, string> = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'evt-nats-'));
  const file = join(folder, 'server.conf');
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content, 'base64');
  }
  let child: ReturnType<typeof spawn>;
  const server = {
    /** The server chooses its own port, so that no other test can take the port first. */
    port: -1,
    folder,
    get url() {
      return `nats://127.0.0.1:${server.port}`;
    },
    /** Starts the server. A restart uses the same port and the same files. */
    async start() {
      writeFileSync(
        file,
        `host: 127.0.0.1\nport: ${server.port}\njetstream { store_dir: ${JSON.stringify(folder)} }\n${config}`,
      );
      child = spawn(NATS_SERVER, ['-c', file], { stdio: ['ignore', 'ignore', 'pipe'] });
      server.log = '';
      await new Promise<void>((resolve, reject) => {
        child.on('exit', () => reject(new Error(`nats-server stopped: ${server.log}`)));
        child.stderr.setEncoding('utf8').on('data', (text) => {
          server.log += text;
          if (server.log.includes('Server is ready')) resolve();
        });
      });
      server.port = Number(/client connections on 127\.0\.0\.1:(\d+)/.exec(server.log)[1]);
    },
    log: '',
    async kill() {
      if (child.exitCode !== null || child.signalCode !== null) return;
      child.kill('SIGKILL');
      await once(child, 'exit');
    },
  };
  onTestFinished(async () => {
    await server.kill();
    rmSync(folder, { recursive: true, force: true });
  });
  await server.start();
  return server;
}

/** Creates evt's streams, retrying until a cluster's members have joined. */
export async function initNats(url: string) {
  const broker = await openBroker({ url });
  const signal = AbortSignal.timeout(60_000);
  let problem: unknown;
  const note = (error) => {
    problem = error;
  };
  const created = await poll(() => broker.maintenance.init({ dryRun: false }).catch(note), signal);
  await broker.close();
  if (!created) throw problem;
  return url;
}

/** The URL of an empty, initialised broker that lasts as long as the test. */
export async function freshNats() {
  return initNats((await startNats()).url);
}

/** Starts three clustered servers, named n0 to n2. */
export async function startCluster() {
  const ports = [await freePort(), await freePort(), await freePort()];
  const routes = ports.map((port) => `"nats://127.0.0.1:${port}"`).join(', ');
  const servers = [];
  for (const [index, port] of ports.entries())
    servers.push(
      await startNats(
        `server_name: n${index}\ncluster { name: test, listen: "127.0.0.1:${port}", routes: [${routes}] }`,
      ),
    );
  return { servers, url: `nats://${servers.map(({ port }) => `127.0.0.1:${port}`).join(',')}` };
}

/** The official client, as another program would use it. It is closed when the test ends. */
export async function natsClient(url: string, options = {}) {
  const connection = await connect({ servers: url.replace(/^\w+:\/\/|\?.*/g, '').split(','), ...options });
  onTestFinished(() => connection.close());
  const { jetstream, jetstreamManager } = await import('@nats-io/jetstream');
  return {
    connection,
    client: jetstream(connection),
    manager: await jetstreamManager(connection, { checkAPI: false }),
  };
}
