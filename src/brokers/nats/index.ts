import type { Broker } from '../../core/broker/broker.js';
import type { OpenOptions } from '../options.js';
import { foreignBroker } from './others/index.js';
import { ownBroker } from './own/index.js';
import { parseAddress } from './wire/address.js';
import { Link } from './wire/link.js';

/** evt's own model on JetStream or, with `?stream=`, a stream that others made. */
export async function openNats(url: string, options: OpenOptions): Promise<Broker> {
  const link = await Link.open(parseAddress(url), options);
  const { stream } = link.address.parameters;
  try {
    return stream === undefined ? ownBroker(link) : await foreignBroker(link, stream);
  } catch (error) {
    await link.close();
    throw error;
  }
}
