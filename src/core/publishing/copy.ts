// Sends messages that already exist, such as recorded ones, in their own form.
import { type Broker, partOf } from '../broker/broker.js';
import type { AppendResult } from '../broker/log.js';
import type { PreparedEvent } from '../events/prepare.js';
import { NORMAL_LEVEL } from '../events/priority.js';
import type { StoredEvent } from '../events/stored-event.js';
import type { Binding, Message } from '../messages/message.js';
import { eventOfMessage } from '../messages/to-event.js';
import { checkedEvent, composerOf, type Form, withKeyAndHeaders } from './form.js';
import type { OutgoingEvent, OutgoingMessage } from './outgoing.js';

export interface CopyOptions
  extends Pick<Form, 'headers' | 'key'>,
    Partial<Pick<PreparedEvent, 'target' | 'handling'>> {
  /** Is told of each part of a message that is not sent, in words such as `header x-death`. */
  leaveOut(part: string): void;
}

/** Removes the headers that would make a broker drop, refuse or misroute a copy, or count its old failures. */
export function withoutInstructions<Kind extends Message>(
  message: Kind,
  { instructions }: Binding,
  leaveOut: CopyOptions['leaveOut'],
): Kind {
  const unsafe = instructions ? message.headers.filter(({ name }) => instructions.test(String(name))) : [];
  for (const { name } of unsafe) leaveOut(`header ${name}`);
  return unsafe.length === 0
    ? message
    : { ...message, headers: message.headers.filter((one) => !unsafe.includes(one)) };
}

/** Returns the event under which a copy is counted and reported. It is not validated, as only the message is sent. */
export function standIn(event: StoredEvent, { target, handling }: CopyOptions): PreparedEvent {
  return {
    bytes: event.bytes.subarray(event.start, event.end),
    id: event.id,
    source: event.text('source') ?? '',
    type: event.type,
    level: NORMAL_LEVEL,
    target,
    stream: event.text('stream'),
    correlationId: event.text('correlationid'),
    causationId: undefined,
    handling,
  };
}

/** Prepares a copy of a message that comes from this kind of broker. `event` is the event that shows the message. */
export function copiedEvent(broker: Broker, message: Message, event: StoredEvent, options: CopyOptions): OutgoingEvent {
  const { binding, adopt } = composerOf(broker, 'send messages');
  const { target, handling, leaveOut } = options;
  const copy: OutgoingMessage = Object.assign({}, withoutInstructions(message, binding, leaveOut), {
    target,
    handling,
    isCopy: true,
  });
  const adopted = adopt?.(copy, leaveOut) ?? copy;
  return checkedEvent(broker, standIn(event, options), withKeyAndHeaders(broker, adopted, options));
}

/**
 * Sends native messages to the kind of broker that they came from, each with its route, key, headers and bytes.
 * Nothing is sent if the broker cannot carry one of them. `leftOut` names the parts that were not safe to send again.
 */
export async function sendMessages(
  broker: Broker,
  messages: readonly Message[],
  options: Omit<CopyOptions, 'leaveOut'> = {},
): Promise<{ results: AppendResult[]; leftOut: string[] }> {
  const writer = partOf(broker, 'writer', 'publish');
  const { binding } = composerOf(broker, 'send messages');
  const leftOut = new Set<string>();
  const copying = { ...options, leaveOut: (part: string) => leftOut.add(part) };
  const events = messages.map((message) => copiedEvent(broker, message, eventOfMessage(message, binding), copying));
  return { results: await writer.append(events), leftOut: [...leftOut] };
}
