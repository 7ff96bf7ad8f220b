import { expect } from 'vitest';

/** Matches an error for bad input whose message and hint contain these texts. */
export function refusal(message: string, hint: string) {
  return expect.objectContaining({
    kind: 'invalid',
    message: expect.stringContaining(message),
    hint: expect.stringContaining(hint),
  });
}
