import type { Verb } from '../frame/verb.js';

// PLACEHOLDER
export function define(_program: Verb): void {}
