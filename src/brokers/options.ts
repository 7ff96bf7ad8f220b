import type { DecodingOptions } from '../core/messages/body-decoder.js';

export interface OpenOptions {
  /** The broker's URL. The default is the embedded store in the user's data folder. */
  url?: string | undefined;
  apiKey?: string | undefined;
  readOnly?: boolean | undefined;
  /** How to decode bodies, beyond what their labels and first bytes tell. */
  decoding?: DecodingOptions | undefined;
  /** Whether events keep their binary payloads whatever `decoding` says, as a server's clients expect. */
  keepsPayloads?: boolean | undefined;
  /** Whether to wait for a server that cannot be reached, and to reconnect forever, rather than fail at once. */
  retriesConnect?: boolean | undefined;
  /** Called when the connection to a server is lost and when it is restored. */
  onConnection?: ((connected: boolean, problem?: string) => void) | undefined;
  /** Ends the wait for a first connection. */
  signal?: AbortSignal | undefined;
}
