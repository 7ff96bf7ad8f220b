import { isIP } from 'node:net';

/** Hosted servers choose their certificate, or their customer, by this name. An address may not be sent as one. */
export function serverNameOf(host: string): { servername?: string } {
  return isIP(host) ? {} : { servername: host };
}

/** What to do about a failure to connect, if it is one of trust. */
export function trustHint(problem: string): string | undefined {
  return /certificate/i.test(problem) ? 'To trust a private authority, set NODE_EXTRA_CA_CERTS.' : undefined;
}
