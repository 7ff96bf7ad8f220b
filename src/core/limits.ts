export const MAX_EVENT_BYTES = 8 * 1024 * 1024;
export const MAX_NESTING = 256;
export const MAX_FILTER_BYTES = 64 * 1024;
export const MAX_PATTERN_BYTES = 64 * 1024;
/** A chain of this many events, each causing the next without a delay, is treated as a loop. */
export const MAX_CAUSE_DEPTH = 1000;
