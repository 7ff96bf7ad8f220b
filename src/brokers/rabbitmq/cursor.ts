// Finds previewed letters in their queue again. Batch after batch carries on in one pass.
import type { Message } from 'amqplib';
import { Spool } from '../../core/dead-letters/spool.js';
import { rawPropertiesOf } from './frames.js';
import type { Holding } from './holding.js';
import type { Returning } from './homeward.js';
import { failureOf, fingerprintOf, firstRouteOf, hasOnlyExpired, replaysOf } from './message.js';

export interface Held extends Returning {
  tag: number;
  fingerprint: string;
  onlyExpired: boolean;
}

export function heldOf(message: Message, subscription: string): Held {
  const { exchange, routingKey } = firstRouteOf(message);
  return {
    tag: message.fields.deliveryTag,
    fingerprint: fingerprintOf(message),
    onlyExpired: hasOnlyExpired(message),
    subscription,
    exchange,
    routingKey,
    replays: replaysOf(message),
    properties: rawPropertiesOf(message),
    body: message.content,
  };
}

type Packed = [number, string, boolean, string, string, string, number, number, number];

function pack(page: Held[]): string {
  const index = page.map(
    (held): Packed => [
      held.tag,
      held.fingerprint,
      held.onlyExpired,
      held.subscription,
      held.exchange,
      held.routingKey,
      held.replays,
      held.properties.length,
      held.body.length,
    ],
  );
  return `${JSON.stringify(index)}\n${Buffer.concat(page.flatMap(({ properties, body }) => [properties, body])).toString('base64')}`;
}

function unpack(text: string): Held[] {
  const split = text.indexOf('\n');
  const bytes = Buffer.from(text.slice(split + 1), 'base64');
  let at = 0;
  const next = (length: number) => {
    at += length;
    return bytes.subarray(at - length, at);
  };
  return (JSON.parse(text.slice(0, split)) as Packed[]).map(
    ([tag, fingerprint, onlyExpired, subscription, exchange, routingKey, replays, propertyBytes, bodyBytes]) => ({
      tag,
      fingerprint,
      onlyExpired,
      subscription,
      exchange,
      routingKey,
      replays,
      properties: next(propertyBytes),
      body: next(bodyBytes),
    }),
  );
}

export class Cursor {
  private readonly spool = new Spool();
  private readonly spooled = this.spool.read();
  private page: Held[] = [];
  /** Fingerprints that the pass has left behind, still held. */
  readonly passed = new Set<string>();

  /** `owner` is whose a letter is when it does not say. */
  constructor(
    readonly holding: Holding,
    private readonly owner: string,
  ) {}

  /** Reads a page ahead and sets it aside, so that a replay that follows at once need not receive it a second time. */
  async preview(): Promise<Held[]> {
    const page = await this.receive();
    if (page.length > 0) this.spool.add(pack(page));
    return page;
  }

  /** Goes on to the next letters that `claim` accepts, until `count` are found or the page ends. Undefined at the end. */
  async find(claim: (held: Held) => boolean, count: number): Promise<Held[] | undefined> {
    if (this.page.length === 0) {
      const { value } = this.spooled.next();
      this.page = value === undefined ? await this.receive() : unpack(value);
      if (this.page.length === 0) return undefined;
    }
    const found: Held[] = [];
    let read = 0;
    while (read < this.page.length && found.length < count) {
      const held = this.page[read++] as Held;
      if (claim(held)) found.push(held);
      else this.passed.add(held.fingerprint);
    }
    this.page = this.page.slice(read);
    return found;
  }

  close(): Promise<void> {
    this.spool.close();
    return this.holding.release();
  }

  private async receive(): Promise<Held[]> {
    return (await this.holding.next()).map((message) => heldOf(message, failureOf(message, this.owner).subscription));
  }
}
