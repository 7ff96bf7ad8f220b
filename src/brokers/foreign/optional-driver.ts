import { EvtError } from '../../core/errors.js';

export async function loadOptionalDriver<Driver>(
  brokerName: string,
  packages: string[],
  load: () => Promise<Driver>,
): Promise<Driver> {
  try {
    return await load();
  } catch (cause) {
    if (!/MODULE_NOT_FOUND$/.test(String((cause as NodeJS.ErrnoException).code))) throw cause;
    throw new EvtError('unsupported', `The client for ${brokerName} is not installed`, {
      hint: `Install it beside evt, adding --global if evt is global: npm install ${packages.join(' ')}`,
      cause,
    });
  }
}
