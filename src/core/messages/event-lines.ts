import { CLOSE_OBJECT, NEWLINE } from '../json/characters.js';
import { splitJsonOfMessage } from './decode.js';
import type { Binding, Message } from './message.js';

/** Turns pages of messages into JSON Lines. One buffer is reused, which avoids an allocation for each event. */
export class EventLines {
  private bytes = Buffer.allocUnsafe(4096);

  constructor(private readonly binding: Binding) {}

  of(messages: Iterable<Message>): { lines: Buffer; count: number } {
    let length = 0;
    let count = 0;
    for (const message of messages) {
      const { opening, json } = splitJsonOfMessage(message, this.binding);
      const needed = length + 3 * opening.length + json.length + 2;
      if (needed > this.bytes.length) this.bytes = Buffer.concat([this.bytes.subarray(0, length)], 2 * needed);
      if (opening) length += this.bytes.write(opening, length);
      this.bytes.set(json, length);
      length += json.length;
      if (opening) this.bytes[length++] = CLOSE_OBJECT;
      this.bytes[length++] = NEWLINE;
      count++;
    }
    return { lines: Buffer.from(this.bytes.subarray(0, length)), count };
  }
}
