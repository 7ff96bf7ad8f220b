import type { Verb } from '../frame/verb.js';

// PLACEHOLDER
export function defineSetup(_dlq: Verb): void {}
