import type { ExpectedVersion } from '../../core/broker/log.js';
import { EvtError } from '../../core/errors.js';
import type { PreparedEvent } from '../../core/events/prepare.js';

function refusal(action: string, { name }: { name: string }, hint: string): EvtError {
  return new EvtError('unsupported', `Cannot ${action} on ${name}`, { hint });
}

/** Throws if a publish asks for what the broker would ignore: an expected version, a delay, a reply or a target. */
export function assertPlainEvents(
  events: Partial<Pick<PreparedEvent, 'handling' | 'target'>>[],
  expected: ExpectedVersion | undefined,
  broker: { name: string; hasTargets: boolean },
): void {
  if (expected !== undefined) throw refusal('expect a version', broker, 'It keeps no stream versions.');
  for (const { handling, target } of events) {
    if (handling?.delayMs) throw refusal('delay an event', broker, 'Its consumers would receive it at once.');
    if (handling?.wantsReply)
      throw refusal('wait for a reply', broker, 'Use evt publish, and evt wait for the answering event.');
    if (target !== undefined && !broker.hasTargets)
      throw refusal('publish to one subscription', broker, 'Every consumer would receive it. Leave out the target.');
  }
}
