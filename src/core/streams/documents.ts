import { type Broker, partOf } from '../broker/broker.js';
import { type StoredRecord, scanRecords } from '../broker/records.js';
import { EvtError, quoted } from '../errors.js';
import { documentSpace } from '../subscriptions/seek.js';

/** Throws for an unknown projector, so that a mistyped name does not look like an empty read model. */
async function checkProjector(broker: Broker, name: string): Promise<void> {
  if ((await broker.subscriptions?.get?.(name))?.definition.role === 'projector') return;
  throw new EvtError('not-found', `There is no projector ${quoted(name)}`, {
    hint: 'A projector is created when a program first runs it. See them with: evt sub list',
  });
}

export async function readDocument(broker: Broker, projector: string, id: string): Promise<string | undefined> {
  const found = await partOf(broker, 'records', 'read documents').get(documentSpace(projector), id);
  if (!found) await checkProjector(broker, projector);
  return found?.value;
}

export async function* readDocuments(broker: Broker, projector: string, after?: string): AsyncGenerator<StoredRecord> {
  const records = partOf(broker, 'records', 'read documents');
  await checkProjector(broker, projector);
  yield* scanRecords(records, documentSpace(projector), { after });
}
