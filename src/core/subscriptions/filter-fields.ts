// Compares the field names in a subscription's filter with real events. The broker applies that filter, so a worker
// never sees the events that a misspelt name keeps from it.
import type { Broker } from '../broker/broker.js';
import { EvtError } from '../errors.js';
import { eventsOf } from '../events/stored-event.js';
import { FieldWatch } from '../filters/fields.js';
import { type Selection, selectionOf } from '../filters/selection.js';
import { tail } from '../reading/tail.js';

const RECENT_EVENTS = 200;
/** A field that this many events lack is probably optional, so the reading stops. */
const MAX_EVENTS = 1000;
const MAX_SEARCH_MS = 2000;

interface Reading {
  follow: boolean;
  signal: AbortSignal;
  onPage?: (watch: FieldWatch) => void;
}

async function readFields(broker: Broker, selection: Selection, reading: Reading): Promise<FieldWatch | undefined> {
  const { follow, signal, onPage } = reading;
  const watch = selection.where === undefined ? undefined : new FieldWatch(selection.where);
  // Reading a foreign broker can have side effects.
  if (!watch || watch.isComplete || broker.traits.foreign) return undefined;
  const options = { ...selectionOf(selection), where: undefined, last: RECENT_EVENTS, count: MAX_EVENTS, follow };
  try {
    for await (const { lines } of await tail(broker, options, signal)) {
      for (const event of eventsOf(lines)) watch.test(event);
      onPage?.(watch);
      if (watch.isComplete) break;
    }
  } catch (error) {
    // The check is skipped where the events cannot be read, as with a key that may only consume.
    if (error instanceof EvtError) return undefined;
    throw error;
  }
  return watch;
}

/** Throws if the newest events show that the filter misnames a field. Returns notes on other fields that they lack. */
export async function checkFilterFields(broker: Broker, selection: Selection): Promise<string[]> {
  const watch = await readFields(broker, selection, { follow: false, signal: AbortSignal.timeout(MAX_SEARCH_MS) });
  return watch?.conclude() ?? [];
}

/** Reads recent and new events until each field has been seen, and reports the fields that look misnamed. */
export async function watchFilterFields(
  broker: Broker,
  selection: Selection,
  onNotice: (notice: string) => void,
  signal: AbortSignal,
): Promise<void> {
  const onPage = (watch: FieldWatch) => {
    for (const sentence of watch.takeSuggestions()) onNotice(sentence);
  };
  await readFields(broker, selection, { follow: true, signal, onPage });
}
