import type { Session } from './session.js';

// PLACEHOLDER
export type Listening = Partial<Record<'listen' | 'emit', never>>;

export function listening(_session: Session): Listening {
  return {};
}
