import type { Broker } from '../broker/broker.js';
import { EvtError } from '../errors.js';
import { escapeTerminal } from '../escape-terminal.js';
import { buildEvent } from '../events/build.js';
import { newId, type PreparedEvent } from '../events/prepare.js';
import type { FailedRule, Finding } from './failed-rules.js';

const VALIDATION_FAILED = 'evt.validation_failed';
const ID_PREFIX = 'refusal-';

/** By a refusal's `failedRules`, which stay the same however often the error is reworded on its way up. */
const unannounced = new WeakMap<object, () => PreparedEvent>();

/** `rest` ends the summary when the findings are not all that there is. */
export function refusalOf(event: PreparedEvent, findings: Finding[], rest?: string): EvtError {
  const { id, type, source, correlationId, causationId } = event;
  const failedRules: FailedRule[] = findings.map(({ field, rule, message }) => ({ field, rule, message }));
  const summaryOf = (messages: string[]) =>
    `${type} is not valid: ${[...new Set(messages)].join('; ')}${rest ? `; ${rest}` : ''}`;
  const announcement = () => {
    const discreet = findings.map(({ field, rule, discreet: message }) => ({ field, rule, message }));
    const summary = summaryOf(discreet.map(({ message }) => message));
    const json = JSON.stringify({ event: type, id, source, failed_rules: discreet, summary });
    const lineage = { correlationId, causationId, depth: event.handling?.depth };
    return buildEvent({
      id: ID_PREFIX + newId(),
      time: new Date().toISOString(),
      type: VALIDATION_FAILED,
      payload: { json },
      ...lineage,
    });
  };
  // A handler that answers every announcement with another invalid event would otherwise flood the log.
  if (!causationId?.startsWith(ID_PREFIX)) unannounced.set(failedRules, announcement);
  return new EvtError('invalid', escapeTerminal(summaryOf(failedRules.map(({ message }) => message))), {
    facts: { failedRules },
  });
}

/**
 * Publishes `evt.validation_failed` for each of the errors that is a refusal made in this process, once. It never
 * fails, as the refusal itself is what the sender must hear.
 */
export async function announceRefusals(broker: Broker, errors: readonly unknown[]): Promise<void> {
  const announcements = errors.flatMap((error) => {
    const failedRules = Object(error instanceof EvtError ? error.facts?.failedRules : undefined);
    const announcement = unannounced.get(failedRules);
    unannounced.delete(failedRules);
    return announcement ?? [];
  });
  if (announcements.length === 0) return;
  const store = async () => broker.writer?.append(announcements.map((make) => make()));
  await store().catch(() => undefined);
}
