import { createHash, randomBytes } from 'node:crypto';
import { chmodSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { localKeyPath, readLocalKey } from '../brokers/remote/address.js';
import { EvtError, fileProblem, invalid, quoted } from '../core/errors.js';

export const ROLES = ['read', 'publish', 'consume', 'operate'] as const;
export type Role = (typeof ROLES)[number];

export interface Caller {
  /** The key's name. Undefined for a caller without a key. */
  name: string | undefined;
  role: Role;
}

export interface Key extends Caller {
  name: string;
  secret: string;
}

export const ANONYMOUS: Caller = { name: undefined, role: 'read' };

/** Creates a permission error. `action` is a verb phrase that follows "may not" in the message. */
export function denial({ name, role }: Caller, action: string, hint?: string): EvtError {
  const who = name === undefined ? 'A caller without a key' : `The ${role} key ${quoted(name)}`;
  return new EvtError('denied', `${who} may not ${action}`, { hint });
}

export function assertMayRead(caller: Caller): void {
  if (caller.role === 'publish') throw denial(caller, 'read', 'Use a key with the role read, consume or operate.');
}

const digestOf = (secret: string) => createHash('sha256').update(secret).digest('base64');

/** Keys are looked up by digest, so the time taken to reject a wrong key reveals nothing about a valid key. */
export class Keyring {
  private readonly callers = new Map<string, Caller>();

  add({ secret, name, role }: Key): void {
    const twin = this.find(secret);
    if (twin) throw invalid(`Keys ${quoted(twin.name ?? '')} and ${quoted(name)} have the same value`);
    this.callers.set(digestOf(secret), { name, role });
  }

  find(secret: string): Caller | undefined {
    return this.callers.get(digestOf(secret));
  }
}

/** Returns the operate key for a server that was given no keys. The key is stored and reused for this port. */
export function localKey(port: number): Key & { path: string } {
  const path = localKeyPath(port);
  const stored = readLocalKey(port);
  const secret = stored ?? `evt_${randomBytes(24).toString('hex')}`;
  try {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    if (stored === undefined) writeFileSync(path, `${secret}\n`, { mode: 0o600 });
    chmodSync(path, 0o600);
  } catch (error) {
    throw new EvtError('failed', `Cannot keep a key in ${path}: ${fileProblem(error)}`, {
      hint: 'Give one in EVT_API_KEY instead.',
    });
  }
  return { name: 'local', role: 'operate', secret, path };
}
