import { EvtError } from '../../../core/errors.js';
import type { ApiError, ApiResponse, NatsClient } from './client.js';
import { NO_BODY, type Outgoing } from './message.js';

export const CODES = {
  noConsumer: 10_014,
  noMessage: 10_037,
  noSequence: 10_043,
  deleteFailed: 10_057,
  noStream: 10_059,
  wrongLastSequence: 10_071,
  /** The form of `wrongLastSequence` that a cluster sends while another write to the subject is in progress. */
  writeUnderWay: 10_164,
} as const;

export function apiRequest(client: NatsClient, path: string, request?: object): Outgoing {
  return { subject: client.apiSubject(path), body: request ? Buffer.from(JSON.stringify(request)) : NO_BODY };
}

/** The timeout for a list request. A cluster waits up to four seconds for its servers before it answers. */
const GATHER_MS = 6000;

/** Sends one JetStream API request. Set `gathers` if the server must ask the whole cluster before it answers. */
export async function callApi<Fields>(
  client: NatsClient,
  path: string,
  request?: object,
  { gathers = false } = {},
): Promise<ApiResponse<Fields>> {
  const silenceMs = gathers && client.clustered ? GATHER_MS : undefined;
  return (
    await client.request<Fields>([apiRequest(client, path, request)], undefined, silenceMs)
  )[0] as ApiResponse<Fields>;
}

export function refusal(action: string, { description, err_code }: ApiError): EvtError {
  return new EvtError('failed', `Cannot ${action}: JetStream says "${description}"`, { facts: { code: err_code } });
}

export async function listAll<Fields, Item>(
  ask: (offset: number) => Promise<Fields & { total?: number }>,
  itemsOf: (answer: Fields) => Item[] | null | undefined,
): Promise<Item[]> {
  let all: Item[] = [];
  for (;;) {
    const answer = await ask(all.length);
    const items = itemsOf(answer) ?? [];
    all = all.concat(items);
    if (items.length === 0 || all.length >= (answer.total ?? 0)) return all;
  }
}

export function streamNames(client: NatsClient): Promise<string[]> {
  return listAll(
    (offset) => callApi<{ streams?: string[] | null; total?: number }>(client, 'STREAM.NAMES', { offset }),
    ({ streams }) => streams,
  );
}
