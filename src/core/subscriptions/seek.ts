import { type Broker, methodOf, sideEffectsOf } from '../broker/broker.js';
import type { Start } from '../broker/log.js';
import type { SeekPreview } from '../broker/subscriptions.js';
import { EvtError, invalid } from '../errors.js';
import { runAudited } from '../operations/audit.js';
import { findSubscription } from './find.js';

export interface SeekPlan extends SeekPreview {
  name: string;
  /** Whether a projector's documents are emptied, to be built again. */
  rebuilds: boolean;
  sideEffects: string | undefined;
}

export function documentSpace(projector: string): string {
  return `documents/${projector}`;
}

export async function planSeek(broker: Broker, name: string, to: Start): Promise<SeekPlan> {
  const preview = methodOf(broker, 'subscriptions', 'previewSeek', 'seek subscriptions');
  const { definition } = await findSubscription(broker, name);
  const sideEffects = await sideEffectsOf(broker, 'seek', name);
  const plan = await preview(name, to);
  const isProjector = definition?.role === 'projector';
  if (isProjector && to !== 'beginning' && plan.replayed !== 0) {
    throw invalid(
      `${name} is a projector, and going back partway would apply events twice`,
      'Rebuild it with --to beginning.',
    );
  }
  return { ...plan, name, rebuilds: isProjector && to === 'beginning', sideEffects: plan.sideEffects ?? sideEffects };
}

/** Runs a confirmed seek. Throws if the seek would now redeliver events although its preview showed none. */
export async function runSeek(broker: Broker, plan: SeekPlan, reason?: string): Promise<void> {
  const { name, to, replayed, rebuilds } = plan;
  if (replayed === 0 && !rebuilds && (await broker.subscriptions?.previewSeek?.(name, to))?.replayed)
    throw new EvtError('conflict', `${name} has passed that position since the preview, so it was not moved`, {
      hint: 'Run the seek again to see what it would do now.',
    });
  await applySeek(broker, plan, reason);
}

export async function applySeek(broker: Broker, plan: SeekPlan, reason?: string): Promise<void> {
  const { name, to, skipped, replayed, rebuilds } = plan;
  const seek = methodOf(broker, 'subscriptions', 'seek', 'seek subscriptions');
  await runAudited(broker, { action: 'sub seek', resource: name, reason, details: { to, skipped, replayed } }, () =>
    seek(name, to, rebuilds ? documentSpace(name) : undefined),
  );
}
