import type { IncomingMessage } from 'node:http';
import { EvtError, messageOf } from '../../core/errors.js';
import type { Address } from './address.js';

const ANSWER_MS = 30_000;
const NAME_IT = 'Enable the rabbitmq_management plugin, and name it in the URL: ?management=http://HOST:15672';

export async function getFromManagement<Answer>(address: Address, collection: string, rest = ''): Promise<Answer> {
  const { management, vhost, target } = address;
  if (!management)
    throw new EvtError(
      'unsupported',
      `This needs the management API of ${target}, as AMQP cannot list queues or bindings`,
      {
        hint: NAME_IT,
      },
    );
  const { url, username, password } = management;
  const { get } = url.startsWith('https:') ? await import('node:https') : await import('node:http');
  let status: number | undefined;
  try {
    const options = { auth: `${username}:${password}`, agent: false, signal: AbortSignal.timeout(ANSWER_MS) };
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      get(`${url}/api/${collection}/${encodeURIComponent(vhost)}${rest}`, options, resolve).on('error', reject);
    });
    const body = Buffer.concat(await response.toArray());
    status = response.statusCode;
    if (status === 200) return JSON.parse(body.toString());
  } catch (cause) {
    const problem =
      status === 200 ? 'its answer is not JSON' : messageOf(cause) || (cause as NodeJS.ErrnoException).code;
    throw new EvtError('unreachable', `Cannot reach the management API at ${url}: ${problem}`, {
      hint: `Is the server running? If it is: ${NAME_IT}`,
      cause,
    });
  }
  if (status === 401 || status === 403)
    throw new EvtError('denied', `The management API at ${url} refused to list ${collection}`, {
      hint: 'The user needs the management or monitoring tag. Another can be named: ?management=http://USER:PASSWORD@HOST:15672',
    });
  throw new EvtError('unreachable', `The management API at ${url} answered ${status} for ${collection}`, {
    hint: NAME_IT,
  });
}
