/** A read-only command sets this for its children, whether they run the command or use the SDK. */
export function isReadOnlyEnvironment(): boolean {
  return !/^(0|false|)$/i.test(process.env.EVT_READ_ONLY ?? '');
}
