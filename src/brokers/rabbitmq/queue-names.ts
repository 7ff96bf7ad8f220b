// Guesses a queue's role from its name, as bindings alone cannot always tell a delay queue from a work queue.
function hasWord(words: string): (name: string) => boolean {
  const pattern = new RegExp(`(?:^|[^a-z])(?:${words})(?:[^a-z]|$)`);
  return (name) => pattern.test(name.replace(/([a-z])([A-Z])/g, '$1 $2').toLowerCase());
}

export const isNamedDead = hasWord('dead|deadletters?|deadlettered|dlq|dlx|parked|parking.?lot|poison');
export const isNamedDelay = hasWord('retry|retries|delay|delayed|wait|later|backoff|scheduled|deferred');
export const isNamedCopy = hasWord('audit|copy|archive|log|logs|backup|trace');
/** Whether the name hints at failures. Work queues have such names too, so this alone never justifies a purge. */
export const isNamedFailed = hasWord('errors?|failed|failures?');
export const suggestsFailures = (name: string) => isNamedDead(name) || isNamedFailed(name);
