import type { Session } from './session.js';

// PLACEHOLDER
export type Streaming = Partial<
  Record<'appendToStream' | 'readStream' | 'aggregateStream' | 'reactor' | 'projector', never>
>;

export function streaming(_session: Session): Streaming {
  return {};
}
