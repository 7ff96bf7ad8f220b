import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { onTestFinished } from 'vitest';

/** Stands in front of a server on loopback. Once it is cut, the server is gone for whoever uses this port. */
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
