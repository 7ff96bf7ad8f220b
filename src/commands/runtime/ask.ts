import { createInterface } from 'node:readline';
import { EvtError } from '../../core/errors.js';

/** Asks a question, and cancels the command on Ctrl-C, Ctrl-D or any answer but yes. */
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
