import { type Broker, methodOf, partOf } from '../broker/broker.js';
import type { Start } from '../broker/log.js';
import type { Definition } from '../broker/subscriptions.js';
import { invalid, quoted } from '../errors.js';
import { type Declaration, declareSubscription } from '../subscriptions/define.js';
import { documentSpace, planSeek, runSeek } from '../subscriptions/seek.js';

/** For each projector, the subscriber id that its documents were built under. */
const OWNERS = 'projectors';

/** Creates a reactor or a projector, or with `startFrom` moves the one that exists. */
export async function prepareProcessor(broker: Broker, declaration: Declaration, startFrom?: Start): Promise<void> {
  const { name, role } = declaration;
  const existing = (await methodOf(broker, 'subscriptions', 'get', `run a ${role}`)(name))?.definition;
  // A projector's place means nothing without its documents, and the other way round.
  if (existing && (existing.role === 'projector') !== (role === 'projector')) {
    throw invalid(`${quoted(name)} is already a ${existing.role}`, 'Choose another name, or delete it: evt sub delete');
  }
  const from = startFrom ?? declaration.from ?? 'beginning';
  const definition = await declareSubscription(broker, { ...declaration, from });
  if (role === 'projector') await adoptDocuments(broker, definition, from);
  if (existing && startFrom) await runSeek(broker, await planSeek(broker, name, startFrom), 'startFrom in the code');
}

/** Documents left by a deleted projector of the same name would have its events applied to them a second time. */
async function adoptDocuments(broker: Broker, { name, subscriberId }: Definition, from: Start): Promise<void> {
  const records = partOf(broker, 'records', 'keep documents');
  // In this order: whoever wrote a document had recorded the owner before.
  const [document] = await records.list(documentSpace(name), {}, 1);
  if ((await records.get(OWNERS, name))?.value === subscriberId) return;
  if (document) await methodOf(broker, 'subscriptions', 'seek', 'run a projector')(name, from, documentSpace(name));
  await records.write({ space: OWNERS, key: name, value: subscriberId });
}
