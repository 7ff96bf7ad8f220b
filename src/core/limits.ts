export const MAX_EVENT_BYTES = 8 * 1024 * 1024;
export const MAX_NESTING = 256;
export const MAX_FILTER_BYTES = 64 * 1024;
export const MAX_PATTERN_BYTES = 64 * 1024;
/** An event at the end of this many causes in a row, none of them delayed, is treated as part of a loop. */
export const MAX_CAUSE_DEPTH = 1000;
