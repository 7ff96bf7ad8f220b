import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { onTestFinished } from 'vitest';

/** Starts a TCP proxy for a server on loopback. After `cut`, the proxy's clients cannot reach the server. */
export async function startProxy(serverPort: number) {
  const sockets = new Set();
  const front = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket);
    pipeline(socket, connect({ port: serverPort, host: '127.0.0.1', noDelay: true }), socket, () => undefined);
  });
  await once(front.listen(0, '127.0.0.1'), 'listening');
  const cut = () => {
    front.close();
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(cut);
  return { port: front.address().port, cut };
}
