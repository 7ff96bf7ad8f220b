export const MAX_EVENT_BYTES = 8 * 1024 * 1024;
export const MAX_NESTING = 256;
export const MAX_FILTER_BYTES = 64 * 1024;
export const MAX_PATTERN_BYTES = 64 * 1024;
/** A chain of this many undelayed causes is a loop. */
export const MAX_CAUSE_DEPTH = 1000;
