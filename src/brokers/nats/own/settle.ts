import type { Failure, Outcome } from '../../../core/broker/delivery.js';
import type { RecordWrite } from '../../../core/broker/records.js';
import { resolveSettings } from '../../../core/subscriptions/settings.js';
import type { Outgoing } from '../wire/message.js';
import { type Ending, storeEndings } from './burial.js';
import { declineMark } from './claim.js';
import { HEADER_ROOM } from './entries.js';
import type { Store } from './layout.js';
import type { Draft, Ledger } from './ledger.js';
import { abridged } from './letter-format.js';
import { emptyOutbox, fillOutbox } from './outbox.js';
import { type Item, itemOf, pack } from './sheet.js';
import { ifLast } from './swap.js';

export function replySubject(position: number): string {
  return `evt.reply.${position}`;
}

/** Letters and replies are stored while the lease is seen to hold, and the sheet changes last. */
export async function settle(
  ledger: Ledger,
  token: string,
  outcomes: Outcome[],
  writes: RecordWrite[] = [],
): Promise<'ok' | 'lost'> {
  const { store } = ledger;
  const result = await ledger.change((draft) => applyOutcomes(store, draft, token, outcomes, writes));
  if (writes.length > 0) await ledger.change((draft) => emptyOutbox(store, draft));
  return result;
}

async function applyOutcomes(
  store: Store,
  draft: Draft,
  token: string,
  outcomes: Outcome[],
  writes: RecordWrite[],
): Promise<'ok' | 'lost'> {
  const { sheet } = draft;
  const lease = sheet?.leases[token];
  if (!sheet || !lease) return 'lost';
  const { slots } = lease;
  const settings = resolveSettings(sheet.definition.layers);
  const room = store.link.maxPayload - HEADER_ROOM;
  const histories = new Map<Item, Failure[]>();
  const endings: Ending[] = [];
  const replies: Outgoing[] = [];
  const waited = sheet.waiting.length;
  let isNew = false;
  const withFailures = (item: Item, failures: Failure[]): Item => {
    const changed = { ...item, failures: undefined };
    if (failures.length > 0) histories.set(changed, pack(failures).length > room ? abridged(failures) : failures);
    return changed;
  };

  for (const outcome of outcomes) {
    const slot = slots[outcome.index];
    if (slot === null || slot === undefined) continue;
    isNew = true;
    const item = itemOf(slot);
    const id = `${token.split(' ', 1)[0]} ${outcome.index}`;
    slots[outcome.index] = null;
    if (outcome.kind === 'release') sheet.waiting.push(item);
    else if (outcome.kind === 'decline') {
      const declined = { ...item, declined: [...(item.declined ?? []), declineMark(lease.worker)] };
      sheet.waiting.push(declined);
    } else if (item.failures) draft.spent.push(item.failures);
    const earlier = histories.get(item);
    if (outcome.kind !== 'release') histories.delete(item);
    switch (outcome.kind) {
      case 'started':
        slots[outcome.index] = withFailures(item, outcome.failures);
        break;
      case 'retry':
        sheet.waiting.push(
          withFailures(
            { ...item, suspect: undefined, dueAt: Date.now() + outcome.afterMs, retrying: true },
            outcome.failures,
          ),
        );
        break;
      case 'dead':
        // A letter that was replayed stays a letter, even if the queue has been switched off since.
        if (settings.dlq !== 'off' || item.letter)
          endings.push({ item, failures: outcome.failures, resolved: false, id });
        break;
      case 'done':
        sheet.handled++;
        if (item.letter)
          endings.push({ item, failures: earlier ?? (await failuresOf(draft, item)), resolved: true, id });
        if (outcome.reply !== undefined) replies.push(replyMessage(item.position, outcome.reply, room));
    }
  }
  // Outcomes that are sent again have had their writes.
  if (!isNew && outcomes.length > 0) return 'ok';

  const seqs = await draft.setAside([...histories.values()]);
  for (const [index, item] of [...histories.keys()].entries()) item.failures = seqs[index];
  await storeEndings(store, sheet.definition.name, settings, endings);
  await store.replies.publish(replies);
  if (writes.length > 0) {
    await emptyOutbox(store, draft);
    await fillOutbox(store, draft, writes);
  }
  if (slots.every((slot) => slot === null)) delete sheet.leases[token];
  draft.change = sheet.waiting.length > waited || (settings.ordered && !sheet.leases[token]) ? 'work' : 'quiet';
  return 'ok';
}

export async function failuresOf(draft: Draft, { failures }: Item): Promise<Failure[]> {
  return failures ? ((await draft.fetch<Failure[]>([failures]))[0] as Failure[]) : [];
}

/** The first reply stands. One that does not fit is stored as an empty message, which says so to whoever waits. */
function replyMessage(position: number, reply: string, room: number): Outgoing {
  const body = Buffer.from(reply);
  return { subject: replySubject(position), headers: ifLast(0), body: body.length > room ? Buffer.alloc(0) : body };
}
