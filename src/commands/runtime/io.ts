import { writeSync } from 'node:fs';
import { invalid } from '../../core/errors.js';
import { escapeTerminalLines } from '../../core/escape-terminal.js';
import { stringifyRecord } from '../../core/json/values.js';
import { type Style, styleOf, wantsColour } from '../../views/style.js';

export type Format = 'pretty' | 'json' | 'data';

/** Whoever read the output has gone, which ends a command quietly. */
export class PipeClosed extends Error {}

const PROGRESS_AFTER_MS = 500;
const PROGRESS_EVERY_MS = { terminal: 100, log: 5000 };

/** A pipe takes this much in one piece. */
const PIPE_ATOM_BYTES = 512;

/** Node's streams take a tenth of a quick command's time to load, so nothing touches them until it must. */
const terminal = {
  get in() {
    return process.getBuiltinModule('node:tty').isatty(0);
  },
  get out() {
    return process.stdout.isTTY === true;
  },
  get err() {
    return process.stderr.isTTY === true;
  },
};

/** Data goes to stdout; remarks, previews and progress go to stderr. */
export class Io {
  readonly terminal = terminal;
  private readonly styles: { out?: Style; err?: Style } = {};
  private progressAt = performance.now() + PROGRESS_AFTER_MS;
  private showsProgress = false;
  private readonly guarded = new Set<NodeJS.WriteStream>();

  /** `format` is undefined unless the user chose one. */
  constructor(
    readonly format: Format | undefined,
    private readonly yes: boolean,
  ) {}

  get style(): Style {
    this.styles.out ??= styleOf(wantsColour(terminal.out));
    return this.styles.out;
  }

  get errorStyle(): Style {
    this.styles.err ??= styleOf(wantsColour(terminal.err));
    return this.styles.err;
  }

  get json(): boolean {
    return this.format === 'json';
  }

  /** Undefined where lines may be as long as they like. */
  get width(): number | undefined {
    return this.terminal.out ? process.stdout.columns || 80 : undefined;
  }

  /** Resolves once the reader has taken it, so a slow reader slows the command and nothing piles up. */
  write(output: string | Buffer): Promise<void> {
    this.clearProgress();
    return new Promise((resolve, reject) => {
      this.stream(process.stdout).write(output, (error) => {
        if (!error) resolve();
        else
          reject(
            /^(EPIPE|ECONNRESET|EIO|ERR_STREAM_DESTROYED)$/.test((error as NodeJS.ErrnoException).code ?? '')
              ? new PipeClosed()
              : error,
          );
      });
    });
  }

  /** Lines that are already safe for a terminal. */
  writeLines(lines: Iterable<string>): Promise<void> {
    let text = '';
    for (const line of lines) text += `${line}\n`;
    return this.write(text);
  }

  /** JSON Lines, exactly. On a terminal, characters that could control it are written as JSON escapes. */
  writeJson(lines: string | Buffer): Promise<void> {
    return this.write(this.terminal.out ? escapeTerminalLines(lines.toString()) : lines);
  }

  writeRecords(records: readonly object[]): Promise<void> {
    return this.writeJson(records.map((record) => `${stringifyRecord(record)}\n`).join(''));
  }

  /** A command's result: the record for programs, or the sentence for people. */
  result(record: object, sentence: string): Promise<void> {
    const line = Buffer.from(`${escapeTerminalLines(this.json ? stringifyRecord(record) : sentence)}\n`);
    if (this.guarded.size > 0 || line.length > PIPE_ATOM_BYTES) return this.write(line);
    try {
      writeSync(1, line);
      return Promise.resolve();
    } catch {
      return this.write(line);
    }
  }

  remark(text: string, paint: keyof Style | undefined = undefined): void {
    this.clearProgress();
    const safe = escapeTerminalLines(text);
    this.stream(process.stderr).write(`${paint ? this.errorStyle[paint](safe) : safe}\n`);
  }

  /** Shown only once the work has taken a while, and no more often than is useful. */
  progress(describe: () => string): void {
    const now = performance.now();
    if (now < this.progressAt) return;
    this.progressAt = now + PROGRESS_EVERY_MS[this.terminal.err ? 'terminal' : 'log'];
    const text = escapeTerminalLines(describe());
    this.stream(process.stderr).write(
      this.terminal.err ? `\r\x1b[K${text.slice(0, (process.stderr.columns || 80) - 1)}` : `${text}\n`,
    );
    this.showsProgress = this.terminal.err;
  }

  /** Goes on only if the operator agrees, or gave --yes. */
  async confirm(question: string, signal: AbortSignal): Promise<void> {
    if (this.yes) return;
    if (!this.terminal.in || !this.terminal.err) {
      throw invalid('Nothing was changed, as there is no terminal to ask on', 'Add --yes to go ahead.');
    }
    const { askYesOrNo } = await import('./ask.js');
    await askYesOrNo(this.errorStyle.bold(escapeTerminalLines(question)), signal);
    this.progressAt = performance.now() + PROGRESS_AFTER_MS;
  }

  /** Resolves once everything written so far has left the process. */
  async flush(): Promise<void> {
    this.clearProgress();
    for (const stream of this.guarded)
      if (stream.writableLength > 0) await new Promise((resolve) => stream.write('', resolve));
  }

  private clearProgress(): void {
    if (this.showsProgress) process.stderr.write('\r\x1b[K');
    this.showsProgress = false;
  }

  private stream(stream: NodeJS.WriteStream): NodeJS.WriteStream {
    // A failed write is reported to its callback. Without a listener it would also crash the process.
    if (!this.guarded.has(stream)) this.guarded.add(stream.on('error', () => undefined));
    return stream;
  }
}
