import type { Verb } from '../frame/verb.js';

// PLACEHOLDER
export function defineTake(_dlq: Verb): void {}
