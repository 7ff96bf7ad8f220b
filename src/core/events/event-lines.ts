import { CLOSE_OBJECT, NEWLINE } from '../json/characters.js';
import { type ForeignMessage, piecesOf } from './foreign.js';
import type { StoredEvent } from './stored-event.js';

/** Builds a page's lines in place, with no buffer for each event. */
export class EventLines {
  count = 0;
  length = 0;
  private bytes = Buffer.allocUnsafe(4096);

  addEvent({ bytes, start, end }: StoredEvent): void {
    this.makeRoom(end - start + 1);
    this.length += bytes.copy(this.bytes, this.length, start, end);
    this.endLine();
  }

  addMessage(message: ForeignMessage): void {
    const { opening, json } = piecesOf(message);
    this.makeRoom(3 * opening.length + json.length + 2);
    if (opening) this.length += this.bytes.write(opening, this.length);
    this.bytes.set(json, this.length);
    this.length += json.length;
    if (opening) this.bytes[this.length++] = CLOSE_OBJECT;
    this.endLine();
  }

  /** Gives the lines so far, and starts again. */
  take(): Buffer {
    const lines = Buffer.from(this.bytes.subarray(0, this.length));
    this.count = 0;
    this.length = 0;
    return lines;
  }

  private endLine(): void {
    this.bytes[this.length++] = NEWLINE;
    this.count++;
  }

  private makeRoom(more: number): void {
    if (this.length + more > this.bytes.length)
      this.bytes = Buffer.concat([this.bytes.subarray(0, this.length)], this.length * 2 + more);
  }
}
