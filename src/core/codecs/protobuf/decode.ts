import { CLOSE_ARRAY, CLOSE_OBJECT, OPEN_ARRAY, OPEN_OBJECT, QUOTE } from '../../json/characters.js';
import { Cursor } from '../cursor.js';
import { type JsonOutput, writeJson } from '../json-output.js';
import { isWritableTime, writeFraction, writeInstant } from '../times.js';
import { type FieldPlan, GROUP, type MessagePlan, SIZED } from './plan.js';
import { readInt32, readInt64, writeDefault, writeScalar } from './scalars.js';
import { ANY_TYPE, hasOwnForm, isWrapper, MAX_DURATION_SECONDS } from './well-known.js';
import { readTag, skipValue, valueEnd } from './wire.js';

const NONE = 0;

/**
 * Fields may come in any order and more than once, so a message is scanned before it is written. The scan fills a
 * frame in this stack: the first and last span of each field, followed by spans of the form (start, end, next span).
 */
let stack = new Int32Array(4096);
let top = 0;

function push(count: number): number {
  if (top + count > stack.length) {
    const larger = new Int32Array((top + count) * 2);
    larger.set(stack);
    stack = larger;
  }
  top += count;
  return top - count;
}

const firstSpan = (frame: number, field: FieldPlan) => stack[frame + 2 * field.index] as number;
const lastSpan = (frame: number, field: FieldPlan) => stack[frame + 2 * field.index + 1] as number;
const nextSpan = (span: number) => stack[span + 2] as number;

function moveTo(cursor: Cursor, span: number): Cursor {
  cursor.at = stack[span] as number;
  cursor.end = stack[span + 1] as number;
  return cursor;
}

function clear(frame: number, field: FieldPlan): void {
  stack[frame + 2 * field.index] = NONE;
  stack[frame + 2 * field.index + 1] = NONE;
}

function scan(plan: MessagePlan, cursor: Cursor): number {
  const frame = push(2 * plan.fields.length);
  for (let at = frame; at < top; at++) stack[at] = NONE;
  while (!cursor.isDone) {
    const tag = readTag(cursor);
    const field = plan.byId[tag >>> 3];
    if (
      field &&
      (tag & 7) !== field.wireType &&
      !(field.shape === 'list' && (tag & 7) === SIZED && field.wireType !== GROUP)
    )
      throw new Error(`its field ${field.id} does not have the wire type of ${plan.name}.${field.name}`);
    const start = skipValue(cursor, tag);
    if (!field) continue;
    if (field.oneof !== undefined)
      for (const other of plan.fields) if (other.oneof === field.oneof && other !== field) clear(frame, other);
    const span = push(3);
    stack[span] = start;
    stack[span + 1] = valueEnd(cursor, tag);
    stack[span + 2] = NONE;
    const last = lastSpan(frame, field);
    stack[last === NONE ? frame + 2 * field.index : last + 2] = span;
    stack[frame + 2 * field.index + 1] = span;
  }
  return frame;
}

function writeMessage(output: JsonOutput, plan: MessagePlan, cursor: Cursor, frame = scan(plan, cursor)): void {
  if (plan.wellKnown === undefined || !writeWellKnown(output, plan, cursor, frame))
    writeObject(output, plan, cursor, frame);
  top = frame;
}

function writeObject(output: JsonOutput, plan: MessagePlan, cursor: Cursor, frame: number): void {
  output.open(OPEN_OBJECT);
  writeMembers(output, plan, cursor, frame);
  output.close(CLOSE_OBJECT);
}

function writeMembers(output: JsonOutput, plan: MessagePlan, cursor: Cursor, frame: number): void {
  for (const field of plan.fields) {
    if (field.hasPresence && firstSpan(frame, field) === NONE) {
      if (field.isRequired) throw new Error(`it lacks the required field ${plan.name}.${field.name}`);
      continue;
    }
    output.label(field.label);
    writeField(output, field, cursor, frame);
    output.comma();
  }
}

function writeField(output: JsonOutput, field: FieldPlan, cursor: Cursor, frame: number): void {
  const first = firstSpan(frame, field);
  const last = lastSpan(frame, field);
  if (field.shape === 'list') writeList(output, field, cursor, first);
  else if (field.shape === 'map') writeMap(output, field.message as MessagePlan, cursor, first);
  else if (field.message)
    writeMessage(
      output,
      field.message,
      first === last && first !== NONE ? moveTo(cursor, first) : merged(cursor, first),
    );
  else if (last === NONE) writeDefault(output, field);
  else writeScalar(output, field, moveTo(cursor, last));
}

/** A message that occurs several times is the merge of its occurrences, which is what their joined bytes give. */
function merged(cursor: Cursor, first: number): Cursor {
  const parts: Buffer[] = [];
  for (let span = first; span !== NONE; span = nextSpan(span))
    parts.push(cursor.bytes.subarray(stack[span], stack[span + 1]));
  return new Cursor(Buffer.concat(parts));
}

function writeList(output: JsonOutput, field: FieldPlan, cursor: Cursor, first: number): void {
  output.open(OPEN_ARRAY);
  for (let span = first; span !== NONE; span = nextSpan(span)) {
    moveTo(cursor, span);
    if (field.message || field.wireType === SIZED) {
      if (field.message) writeMessage(output, field.message, cursor);
      else writeScalar(output, field, cursor);
      output.comma();
      continue;
    }
    // A packed span holds any count of numbers.
    while (!cursor.isDone) {
      writeScalar(output, field, cursor);
      output.comma();
    }
  }
  output.close(CLOSE_ARRAY);
}

function writeMap(output: JsonOutput, entry: MessagePlan, cursor: Cursor, first: number): void {
  const [key, value] = entry.fields as [FieldPlan, FieldPlan];
  const base = top;
  // The last entry with a key replaces the earlier ones.
  const frames = new Map<string, number>();
  for (let span = first; span !== NONE; span = nextSpan(span)) {
    const frame = scan(entry, moveTo(cursor, span));
    frames.set(keyIn(cursor, key, lastSpan(frame, key)), frame);
  }
  output.open(OPEN_OBJECT);
  for (const frame of frames.values()) {
    if (key.kind !== 'string') output.byte(QUOTE);
    writeField(output, key, cursor, frame);
    output.ascii(key.kind === 'string' ? ':' : '":');
    writeField(output, value, cursor, frame);
    output.comma();
  }
  output.close(CLOSE_OBJECT);
  top = base;
}

function keyIn(cursor: Cursor, key: FieldPlan, span: number): string {
  const text = span === NONE ? '' : cursor.bytes.toString('latin1', stack[span], stack[span + 1]);
  // A number whose bytes are all zero is the same key as one that is left out.
  return key.kind === 'string' ? text : text.replace(/^\0+$/, '');
}

/** Writes a type that has a JSON form of its own. It returns false for a value that the form cannot hold. */
function writeWellKnown(output: JsonOutput, plan: MessagePlan, cursor: Cursor, frame: number): boolean {
  const [first, second] = plan.fields as [FieldPlan, FieldPlan];
  if (plan.wellKnown === 'Timestamp' || plan.wellKnown === 'Duration') {
    const [secondsSpan, nanosSpan] = [lastSpan(frame, first), lastSpan(frame, second)];
    const seconds = secondsSpan === NONE ? 0 : Number(readInt64(moveTo(cursor, secondsSpan)));
    const nanos = nanosSpan === NONE ? 0 : readInt32(moveTo(cursor, nanosSpan));
    if (plan.wellKnown === 'Duration') return writeDuration(output, seconds, nanos);
    if (!isWritableTime(seconds) || nanos < 0 || nanos >= 1e9) return false;
    writeInstant(output, seconds, nanos);
    return true;
  }
  if (plan.wellKnown === 'Any') return writeAny(output, plan, cursor, frame);
  if (plan.wellKnown === 'Value') {
    const chosen = plan.fields.find((field) => firstSpan(frame, field) !== NONE);
    if (chosen) writeField(output, chosen, cursor, frame);
    else output.ascii('null');
    return true;
  }
  if (!isWrapper(plan)) return false;
  writeField(output, first, cursor, frame);
  return true;
}

function writeDuration(output: JsonOutput, seconds: number, nanos: number): boolean {
  if (Math.abs(seconds) > MAX_DURATION_SECONDS || Math.abs(nanos) >= 1e9 || seconds * nanos < 0) return false;
  output.ascii(`"${seconds < 0 || nanos < 0 ? '-' : ''}${Math.abs(seconds)}`);
  writeFraction(output, Math.abs(nanos));
  output.ascii('s"');
  return true;
}

function writeAny(output: JsonOutput, plan: MessagePlan, cursor: Cursor, frame: number): boolean {
  const [url, value] = plan.fields as [FieldPlan, FieldPlan];
  const [urlSpan, valueSpan] = [lastSpan(frame, url), lastSpan(frame, value)];
  const inner =
    urlSpan === NONE ? undefined : plan.find(cursor.bytes.toString('utf8', stack[urlSpan], stack[urlSpan + 1]));
  output.open(OPEN_OBJECT);
  output.ascii(`"${ANY_TYPE}":`);
  writeField(output, url, cursor, frame);
  output.comma();
  if (!inner || hasOwnForm(inner)) output.ascii('"value":');
  const content = valueSpan === NONE ? merged(cursor, NONE) : moveTo(cursor, valueSpan);
  if (!inner) writeField(output, value, cursor, frame);
  else if (hasOwnForm(inner)) writeMessage(output, inner, content);
  else writeMembers(output, inner, content, scan(inner, content));
  output.close(CLOSE_OBJECT);
  return true;
}

function jsonOf(plan: MessagePlan, bytes: Buffer, write: typeof writeObject): Buffer {
  if (stack.length > 1024 * 1024) stack = new Int32Array(4096);
  // The stack starts at 1, because 0 stands for no span.
  top = 1;
  const cursor = new Cursor(bytes);
  return writeJson((output) => write(output, plan, cursor, scan(plan, cursor)));
}

export function messageJson(plan: MessagePlan, bytes: Buffer): Buffer {
  return jsonOf(plan, bytes, writeMessage);
}

/** Writes a message as an object of its fields, even if its type has a JSON form of its own. */
export function fieldsJson(plan: MessagePlan, bytes: Buffer): Buffer {
  return jsonOf(plan, bytes, writeObject);
}

function writeBody(output: JsonOutput, plan: MessagePlan, cursor: Cursor, frame: number): void {
  // The scan added no span if it found no known field.
  if (cursor.end > 0 && plan.fields.length > 0 && top === frame + 2 * plan.fields.length)
    throw new Error(`none of its fields is a field of ${plan.name}`);
  writeMessage(output, plan, cursor, frame);
}

/** Decodes a whole body. A body with only unknown fields is refused, as it would pass for a message of defaults. */
export function decodeProtobuf(plan: MessagePlan, body: Buffer): Buffer {
  return jsonOf(plan, body, writeBody);
}
