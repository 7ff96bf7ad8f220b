import type { Session } from './session.js';

// PLACEHOLDER
export type Scheduling = Partial<Record<'every', never>>;

export function scheduling(_session: Session): Scheduling {
  return {};
}
