import {
  AuthorizationError,
  connect,
  type NatsConnectionImpl,
  UserAuthenticationExpiredError,
} from '@nats-io/transport-node';
import { EvtError, messageOf } from '../../../core/errors.js';
import { connectWithRetry } from '../../foreign/connect-retry.js';
import type { OpenOptions } from '../../options.js';
import type { Address } from './address.js';

const REDIAL_MS = 500;

export function explainConnection({ servers }: Address, cause: unknown): EvtError {
  const problem = cause === undefined ? 'the server closed the connection' : messageOf(cause);
  if (cause instanceof AuthorizationError || cause instanceof UserAuthenticationExpiredError) {
    return new EvtError('denied', `${servers} refused the login: ${problem}`, {
      hint: 'Give USER:PASSWORD@ or TOKEN@ in the URL, or a credentials file with ?creds= or NATS_CREDS.',
    });
  }
  const hint = /cert|tls|ssl/i.test(problem)
    ? "Name the server's certificate authority with ?ca=FILE, and a client certificate with ?cert=FILE&key=FILE."
    : 'Is the server running?';
  return new EvtError('unreachable', `Cannot reach ${servers}: ${problem}`, { hint, cause });
}

/** Opens a connection that, once established, reconnects by itself until it is closed. */
export function connectToNats(address: Address, options: OpenOptions): Promise<NatsConnectionImpl> {
  const settings = {
    ...address.options,
    name: 'evt',
    timeout: 5000,
    maxReconnectAttempts: -1,
    reconnectTimeWait: REDIAL_MS,
    pingInterval: 5000,
    noAsyncTraces: true,
  };
  const once = () => connect(settings).catch((cause: unknown) => Promise.reject(explainConnection(address, cause)));
  return connectWithRetry(once, options) as Promise<NatsConnectionImpl>;
}
