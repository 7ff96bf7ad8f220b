import { partOf } from '../../core/broker/broker.js';
import { webhookUrl } from '../../core/delivery/webhook.js';
import { EvtError } from '../../core/errors.js';
import { newId } from '../../core/events/prepare.js';
import type { TraceContext } from '../../core/events/trace-context.js';
import { withoutRepeats } from '../../core/repeated-problems.js';
import { sleep, unlessAborted } from '../../core/time/waiting.js';
import type { PendingRequest } from '../http/replies.js';
import type { Service } from '../service.js';
import { notPosted, postReply } from './post-reply.js';
import { CallbackSlots, MAX_CALLBACKS, type StoredCallback, tooManyCallbacks } from './slots.js';

const SCAN_EVERY_MS = 10_000;
const REPEAT_PROBLEM_MS = 300_000;
/** How long a callback that this server may not post is kept for a server that may. */
const KEPT_DISALLOWED_MS = 86_400_000;

/** Whether `url` is under `prefix`. Parsed URLs are compared, so a look-alike host or `..` cannot pass. */
function isUnder(url: URL, prefix: URL): boolean {
  const isPlain = !url.username && !url.password && !/%2f|%5c|\.\.;/i.test(url.pathname);
  return isPlain && url.origin === prefix.origin && `${url.pathname}/`.startsWith(prefix.pathname.replace(/\/?$/, '/'));
}

/** Accepts callbacks, and posts those that this server or any other server of the same broker has accepted. */
export class Callbacks {
  private readonly runningIds = new Set<string>();
  private readonly report: (problem: unknown) => void;
  private openedSlots: CallbackSlots | undefined;

  constructor(private readonly service: Service) {
    this.report = withoutRepeats(REPEAT_PROBLEM_MS, (problem) => service.policy.onProblem(problem));
  }

  get waiting(): number {
    return this.runningIds.size;
  }

  private get slots(): CallbackSlots {
    this.openedSlots ??= new CallbackSlots(partOf(this.service.broker, 'records', 'keep callbacks'));
    return this.openedSlots;
  }

  /** Parses a callback's URL, and throws if the callback would be refused, before its event is stored. */
  admit(text: string): URL {
    const url = webhookUrl(text);
    if (!this.allows(url)) {
      throw new EvtError('denied', 'Replies may not be posted to that URL', {
        hint: "The server's operator allows a prefix with --allow-callback.",
      });
    }
    if (this.waiting >= MAX_CALLBACKS) throw tooManyCallbacks();
    return url;
  }

  /** Resolves once the callback is stored. */
  async add(url: URL, asked: PendingRequest, trace: TraceContext | undefined): Promise<void> {
    const callback = { id: newId(), url: url.href, asked, trace, acceptedAt: Date.now(), failures: 0, notBefore: 0 };
    this.run(await this.slots.add(callback));
  }

  /** Takes up the stored callbacks, at once and then regularly, until the server stops. */
  async watch(): Promise<void> {
    const { broker, policy, stopping } = this.service;
    if (!broker.records || broker.readOnly) return;
    do {
      await unlessAborted(this.resumeAll().catch(this.report), stopping);
      if (policy.callbackPrefixes.length === 0) return;
      await sleep(SCAN_EVERY_MS, stopping);
    } while (!stopping.aborted);
  }

  private allows(url: URL): boolean {
    return this.service.policy.callbackPrefixes.some((prefix) => isUnder(url, prefix));
  }

  private async resumeAll(): Promise<void> {
    for await (const stored of this.slots.list()) {
      const { url, asked, acceptedAt } = stored.callback;
      if (this.allows(new URL(url))) this.run(stored);
      else if (Date.now() - acceptedAt < KEPT_DISALLOWED_MS)
        this.report(`Callbacks to ${new URL(url).origin} are waiting for a server whose --allow-callback covers them`);
      else if (await (await this.slots.read(stored))?.change(null))
        this.report(notPosted(asked, url, 'no server allowed its URL for a day'));
    }
  }

  private run(stored: StoredCallback): void {
    const { id } = stored.callback;
    if (this.runningIds.has(id) || this.service.stopping.aborted) return;
    this.runningIds.add(id);
    const posting = postReply(this.service, this.slots, stored).catch(this.report);
    this.service.track(posting.finally(() => this.runningIds.delete(id)));
  }
}
