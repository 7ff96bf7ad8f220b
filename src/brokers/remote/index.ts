import type { Broker } from '../../core/broker/broker.js';
import { EvtError } from '../../core/errors.js';
import type { OpenOptions } from '../options.js';

// PLACEHOLDER
export async function openRemote(_url: string, _options: OpenOptions): Promise<Broker> {
  throw new EvtError('unsupported', 'This broker is not built yet');
}
