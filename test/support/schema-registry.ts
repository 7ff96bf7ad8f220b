import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { onTestFinished } from 'vitest';

export interface MockSchema {
  id: number;
  subject: string;
  schema: string;
  schemaType?: 'PROTOBUF' | 'JSON';
  guid?: string;
  references?: { name: string; subject: string; version: number }[];
}

/** Serves schemas on loopback in the shapes of Confluent's REST API. Registering under a subject finds its schema. */
export async function startRegistry(schemas: MockSchema[], credentials?: string) {
  const registry = { url: '', requests: [] as string[], status: 200 as number | 'silent' };
  const server = createServer((request, response) => {
    registry.requests.push(request.url as string);
    if (registry.status === 'silent') return;
    const answer = (status: number, body: object) =>
      response
        .writeHead(status, { 'content-type': 'application/vnd.schemaregistry.v1+json' })
        .end(JSON.stringify(body));
    if (credentials && request.headers.authorization !== `Basic ${btoa(credentials)}`)
      return answer(401, { error_code: 401, message: 'Unauthorized' });
    if (registry.status !== 200)
      return answer(registry.status, { error_code: 50001, message: 'Error in the backend data store' });
    const [, kind, first, second] = new URL(request.url as string, registry.url).pathname
      .split('/')
      .map(decodeURIComponent);
    const found = schemas.findLast(({ id, guid, subject }) =>
      kind === 'subjects' ? subject === first : [String(id), guid].includes(second),
    );
    if (!found) return answer(404, { error_code: 40403, message: 'Schema not found' });
    const { id, subject, ...byId } = found;
    return answer(200, kind === 'subjects' ? { ...found, version: 1 } : byId);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  registry.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const stop = () => new Promise<void>((resolve) => server.close(() => resolve()).closeAllConnections());
  onTestFinished(stop);
  return Object.assign(registry, { stop });
}
