/** Whether EVT_READ_ONLY is on. A read-only command sets that variable for its child processes. */
export function isReadOnlyEnvironment(): boolean {
  return !/^(0|false|)$/i.test(process.env.EVT_READ_ONLY ?? '');
}
