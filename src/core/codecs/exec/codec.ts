import { compactJson } from '../../json/compact.js';
import type { Codec } from '../codec.js';
import { JsonInput } from '../json-input.js';
import { CommandRequests } from './requests.js';

/** Converts bodies through a command of the user's own. docs/reference/formats.md describes the protocol. */
export function execCodec(command: string): Codec {
  const requests = new CommandRequests(command);
  return {
    name: 'exec',
    kind: 'format',
    decode: (body) => requests.send(`"decode":"${body.toString('base64')}"`, 'data'),
    async encode(json, original) {
      const before = original ? `"${original.toString('base64')}"` : 'null';
      const body = await requests.send(`"encode":${compactJson(json).bytes},"original":${before}`, 'body');
      try {
        return new JsonInput(body).bytes();
      } catch {
        throw new Error('the command answered with a body that is not base64');
      }
    },
    close: () => requests.close(),
  };
}
