import { serveCommand } from '../serve/support.js';
import { freshNats, NATS_SERVER } from './nats.js';

/** Each gives the URL of an empty broker that holds evt's whole model, for as long as the test runs. */
export const WHOLE_BROKERS: [string, () => Promise<string | undefined>][] = [
  ['the embedded broker', async () => undefined],
  ['evt serve', async () => (await serveCommand()).url],
  ...(NATS_SERVER ? [['NATS', freshNats]] : []),
];
