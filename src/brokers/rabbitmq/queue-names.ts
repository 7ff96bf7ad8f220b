// A delay queue in front of a work queue is wired exactly like a work queue in front of its dead-letter queue. Where the
// wiring leaves it open, a word in a queue's name is taken as a sign of its role.
function hasWord(words: string): (name: string) => boolean {
  const pattern = new RegExp(`(?:^|[^a-z])(?:${words})(?:[^a-z]|$)`);
  return (name) => pattern.test(name.replace(/([a-z])([A-Z])/g, '$1 $2').toLowerCase());
}

export const isNamedDead = hasWord('dead|deadletters?|deadlettered|dlq|dlx|parked|parking.?lot|poison');
export const isNamedDelay = hasWord('retry|retries|delay|delayed|wait|later|backoff|scheduled|deferred');
export const isNamedCopy = hasWord('audit|copy|archive|log|logs|backup|trace');
/** Work queues have such names too, so these words never let evt remove a message that it does not keep. */
export const isNamedFailed = hasWord('errors?|failed|failures?');
