/** Loads Luxon on first use, so that the common spellings of durations and times cost nothing at start-up. */
export function luxon(): typeof import('luxon') {
  return require('luxon');
}
