import type { Verb } from './frame/verb.js';

/** In the order of the help. Only the verb that is asked for is loaded. */
export const VERBS: Record<string, () => Promise<{ define(program: Verb): void }>> = {
  dashboard: () => import('./dashboard.js'),
  demo: () => import('./demo.js'),
  status: () => import('./status.js'),
  tail: () => import('./tail.js'),
  publish: () => import('./publish.js'),
  request: () => import('./request.js'),
  wait: () => import('./wait.js'),
  trace: () => import('./trace.js'),
  types: () => import('./types.js'),
  sub: () => import('./sub/index.js'),
  dlq: () => import('./dlq/index.js'),
  stream: () => import('./stream/index.js'),
  schedule: () => import('./schedule/index.js'),
  apply: () => import('./apply.js'),
  serve: () => import('./serve.js'),
  init: () => import('./init.js'),
  context: () => import('./context/index.js'),
  audit: () => import('./audit.js'),
  prune: () => import('./prune.js'),
  backup: () => import('./backup.js'),
  completion: () => import('./completion.js'),
};
