// A delay queue before a work queue has the same bindings as a work queue before its dead-letter queue.
// Where the bindings are ambiguous, a word in a queue's name decides its role.
function hasWord(words: string): (name: string) => boolean {
  const pattern = new RegExp(`(?:^|[^a-z])(?:${words})(?:[^a-z]|$)`);
  return (name) => pattern.test(name.replace(/([a-z])([A-Z])/g, '$1 $2').toLowerCase());
}

export const isNamedDead = hasWord('dead|deadletters?|deadlettered|dlq|dlx|parked|parking.?lot|poison');
export const isNamedDelay = hasWord('retry|retries|delay|delayed|wait|later|backoff|scheduled|deferred');
export const isNamedCopy = hasWord('audit|copy|archive|log|logs|backup|trace');
/** Work queues have such names too, so these words never justify removing a message without keeping a copy. */
export const isNamedFailed = hasWord('errors?|failed|failures?');
export const suggestsFailures = (name: string) => isNamedDead(name) || isNamedFailed(name);
