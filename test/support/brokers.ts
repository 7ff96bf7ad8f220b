import { serveCommand } from '../serve/support.js';
import { freshNats, NATS_SERVER } from './nats.js';

/** Each function returns the URL of an empty broker with evt's full model, which lasts until the test ends. */
export const FULL_BROKERS: [string, () => Promise<string | undefined>][] = [
  ['the embedded broker', async () => undefined],
  ['evt serve', async () => (await serveCommand()).url],
  ...(NATS_SERVER ? [['NATS', freshNats]] : []),
];
