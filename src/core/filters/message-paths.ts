// `headers[…]` and `message.…` name parts of a foreign broker's native message. Alone, either word is an attribute.
import { ABSENT, type Locator, memberLocator, type Path, stepLocator } from '../json/navigate.js';
import { nodesOf, parseFilter } from './parse.js';

export function isMessagePath(path: Path): boolean {
  return path.length > 1 && path[0] !== 'data';
}

/** Locates a path in a message's record. Header names match in any letter case, as senders differ in that. */
export function messageLocator([root, ...rest]: Path): Locator {
  const path = root === 'headers' ? [root, ...rest] : rest;
  const steps = path.map((step, index) =>
    index === 1 && path[0] === 'headers' && typeof step === 'string'
      ? memberLocator(step, { anyCase: true })
      : stepLocator(step),
  );
  return (bytes, start) => steps.reduce((at, step) => (at === ABSENT ? at : step(bytes, at)), start);
}

/** Whether a filter needs the native messages, which are costly to describe and so are fetched only on request. */
export function namesMessage(where: string | undefined): boolean {
  return where !== undefined && nodesOf(parseFilter(where)).some((node) => 'path' in node && isMessagePath(node.path));
}
