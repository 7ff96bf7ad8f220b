import type { Target } from '../brokers/contexts.js';
import { redactUrl } from '../core/broker/redact.js';
import { sleep } from '../core/time/waiting.js';
import { visible } from '../core/visible.js';
import type { JsonView } from '../views/json.js';
import { REVEALED } from '../views/mask.js';
import { commandLine } from '../views/shell.js';
import { type Style, styleOf } from '../views/style.js';
import { Link } from './live/link.js';
import { Session } from './live/session.js';
import { explain, Message } from './message.js';
import type { DashboardOptions } from './options.js';
import { Board } from './panes/board.js';
import { connectingView } from './panes/connecting.js';
import type { Dialog, View } from './view.js';

/** A broker that answers within this time is never shown as connecting. */
const QUICK_OPEN_MS = 150;
const WIND_DOWN_MS = 3000;
const MOST_OPENED = 20;

/** What is on the screen and what it is connected to. Views and actions work through it. */
export class Desk {
  readonly style: Style;
  readonly message = new Message();
  /** Views that fill the screen, the last on top. */
  readonly opened: View[] = [];
  /** What has been typed at each kind of prompt, oldest first. */
  readonly histories = new Map<string, string[]>();
  readonly ended: Promise<void>;
  /** Undefined until a broker is open. */
  board: Board | undefined;
  dialog: Dialog | undefined;
  revealed: boolean;
  /** Asks for a frame soon. */
  changed: () => void = () => undefined;
  /** Asks for one at once, for something that the operator is waiting for. */
  answered: () => void = () => undefined;
  suspend: () => Promise<void> = async () => undefined;
  end: (error?: unknown) => void = () => undefined;
  private link: Link;
  private readonly running = new Set<Promise<unknown>>();

  constructor(readonly options: DashboardOptions) {
    this.style = styleOf(options.colour);
    this.revealed = options.reveal;
    this.link = new Link(options.target, () => this.changed());
    this.ended = new Promise((resolve, reject) => {
      this.end = (error) => (error === undefined ? resolve() : reject(error));
    });
    if (options.signal.aborted) this.end();
    options.signal.addEventListener('abort', () => this.end());
  }

  /** Only actions that are on offer once a broker is open may ask for it. */
  get session(): Session {
    return (this.board as Board).session;
  }

  /** Aborts on quitting, and on leaving for another context. */
  get signal(): AbortSignal {
    return this.link.signal;
  }

  get target(): Target {
    return this.link.target;
  }

  /** The context's name, or else where the broker is. */
  get where(): string {
    return visible(this.target.context ?? this.board?.session.broker.target ?? redactUrl(this.target.url));
  }

  get json(): JsonView {
    return { style: this.style, mask: this.revealed ? REVEALED : this.options.mask };
  }

  get view(): View {
    return this.opened.at(-1) ?? this.board?.focused ?? connectingView(this, this.link);
  }

  /** A command that does the same on this target. */
  command(...words: string[]): string {
    return commandLine([...words, ...this.target.flags]);
  }

  /** Throws if the broker refuses at once, so that a mistyped URL never takes over the screen. */
  async begin(): Promise<void> {
    const opening = this.connect(this.link);
    await Promise.race([opening, sleep(QUICK_OPEN_MS)]);
    opening.catch((error: unknown) => this.link.signal.aborted || this.end(error));
  }

  /** The broker in use stays until the new one is open. */
  async connect(link: Link): Promise<void> {
    const broker = await link.open(this.options);
    if (link.signal.aborted) return broker.close();
    const previous = this.board?.session;
    const selection = previous?.feed.selection ?? this.options.selection;
    if (previous) this.revealed = this.options.reveal;
    this.link = link;
    this.opened.length = 0;
    this.board = new Board(this, new Session(link, broker, selection));
    this.answered();
    await previous?.close();
  }

  open(view: View): void {
    if (this.opened.push(view) > MOST_OPENED) this.opened.shift();
  }

  showPane(pane: number): void {
    this.opened.length = 0;
    this.board?.choose(pane);
  }

  /** Shows a dialog until it gives its answer. Quitting answers undefined. */
  ask<Answer>(make: (answer: (value?: Answer) => void) => Dialog): Promise<Answer | undefined> {
    const { signal } = this.link;
    return new Promise((resolve) => {
      if (signal.aborted) return resolve(undefined);
      const cancel = () => answer();
      const answer = (value?: Answer) => {
        signal.removeEventListener('abort', cancel);
        if (this.dialog === dialog) this.dialog = undefined;
        this.answered();
        resolve(value);
      };
      const dialog = make(answer);
      signal.addEventListener('abort', cancel);
      this.dialog = dialog;
      this.answered();
    });
  }

  /** Runs an action. Its failure becomes a message, and the dashboard stays up. */
  attempt(action: () => unknown): void {
    const work = (async () => action())()
      .catch((error: unknown) => this.message.say(explain(error), 'red'))
      .finally(() => {
        this.running.delete(work);
        this.answered();
      });
    this.running.add(work);
  }

  /** Stops what is running, and gives it time to record how far it got. */
  async close(): Promise<void> {
    this.link.abort();
    await Promise.race([Promise.all(this.running).then(() => this.board?.session.close()), sleep(WIND_DOWN_MS)]);
  }
}
