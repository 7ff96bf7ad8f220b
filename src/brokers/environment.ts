/** A read-only command sets EVT_READ_ONLY for its child processes, whether they run the CLI or use the SDK. */
export function isReadOnlyEnvironment(): boolean {
  return !/^(0|false|)$/i.test(process.env.EVT_READ_ONLY ?? '');
}
