import { cautionOf, type Verb } from '../../core/broker/broker.js';
import { assertWritable } from '../../core/broker/read-only.js';
import { visible } from '../../core/visible.js';
import type { Desk } from '../desk.js';
import { choose } from '../dialogs/choice.js';

/** Whether to go ahead. Where even looking does something to the broker, the operator is asked first. */
export async function approve(desk: Desk, verb: Verb, resource?: string): Promise<boolean> {
  const { broker } = desk.session;
  const caution = await cautionOf(broker, verb, resource);
  if (caution?.level === 'notice') desk.message.say(`${caution.why} ${caution.hint ?? ''}`.trim(), 'yellow');
  if (!caution || caution.level === 'notice') return true;
  assertWritable(broker);
  const answer = await choose(desk, {
    title: `Go ahead on ${desk.where}?`,
    facts: [['Careful', visible(caution.why)]],
    buttons: [['Go ahead', true]],
    tone: 'yellow',
  });
  return answer === true;
}
