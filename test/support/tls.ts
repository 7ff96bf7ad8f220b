import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { pipeline } from 'node:stream';
import { createServer } from 'node:tls';
import { expect, onTestFinished } from 'vitest';
import { evt } from './cli.js';
import { inHome } from './files.js';

/** The paths of a self-signed certificate for loopback, and of its key. */
export function makeCertificate() {
  const [cert, key] = [inHome('cert.pem'), inHome('key.pem')];
  const request =
    'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1,DNS:localhost';
  execFileSync('openssl', [...request.split(' '), '-keyout', key, '-out', cert], { stdio: 'ignore' });
  return { cert, key };
}

/** Checks that a command works through a TLS proxy, as hosted brokers have. `urlFor` gets the proxy's host:port. */
export async function expectTls(plainPort: number, urlFor: (authority: string) => string, words: string) {
  const { cert, key } = makeCertificate();
  const names = [];
  const front = createServer({ cert: readFileSync(cert), key: readFileSync(key) }, (socket) => {
    names.push(socket.servername);
    pipeline(socket, connect(plainPort, '127.0.0.1'), socket, () => undefined);
  });
  await once(front.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void front.close());
  const run = (host: string, env = {}) =>
    evt([...words.split(' '), '--url', urlFor(`${host}:${front.address().port}`)], { env });

  expect(await run('127.0.0.1')).toMatchObject({ code: 3, stderr: expect.stringContaining('NODE_EXTRA_CA_CERTS') });
  for (const host of ['127.0.0.1', 'localhost']) {
    const { code, stderr } = await run(host, { NODE_EXTRA_CA_CERTS: cert });
    expect([code, stderr]).toEqual([0, '']);
  }
  // A proxy shared by many customers routes by the SNI name, which is sent for a host name but not an IP address.
  expect(new Set(names)).toEqual(new Set([false, 'localhost']));
}
