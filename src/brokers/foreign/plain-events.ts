import type { ExpectedVersion } from '../../core/broker/log.js';
import { EvtError } from '../../core/errors.js';
import type { PreparedEvent } from '../../core/events/prepare.js';

/** Throws if a publish asks for what the broker would ignore: an expected version, a delay, a reply or a target. */
export function assertPlainEvents(
  events: Partial<Pick<PreparedEvent, 'handling' | 'target'>>[],
  expected: ExpectedVersion | undefined,
  broker: { name: string; hasTargets: boolean },
): void {
  const refuse = (action: string, hint: string) =>
    new EvtError('unsupported', `Cannot ${action} on ${broker.name}`, { hint });
  if (expected !== undefined) throw refuse('expect a version', 'It keeps no stream versions.');
  for (const { handling, target } of events) {
    if (handling?.delayMs) throw refuse('delay an event', 'Its consumers would receive it at once.');
    if (handling?.wantsReply)
      throw refuse('wait for a reply', 'Use evt publish, and evt wait for the answering event.');
    if (target !== undefined && !broker.hasTargets)
      throw refuse('publish to one subscription', 'Every consumer would receive it. Leave out the target.');
  }
}
