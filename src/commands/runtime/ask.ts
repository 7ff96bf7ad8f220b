import { createInterface } from 'node:readline';
import { EvtError } from '../../core/errors.js';

/** Any answer but yes cancels the command, as do Ctrl-C and Ctrl-D. */
export async function askYesOrNo(question: string, signal: AbortSignal): Promise<void> {
  const prompt = createInterface({ input: process.stdin, output: process.stderr, signal });
  const answer = await new Promise<string | undefined>((resolve) => {
    prompt.on('close', () => resolve(undefined)).on('SIGINT', () => resolve(undefined));
    prompt.question(`${question} [y/N] `, resolve);
  });
  prompt.close();
  if (answer === undefined) process.stderr.write('\n');
  if (!/^y(es)?$/i.test(answer?.trim() ?? '')) throw new EvtError('failed', 'Cancelled. Nothing was changed.');
}
