// Compiles a Serverless Workflow `listen` block into a condition to wait for.
import { EvtError } from '../errors.js';
import type { EventTest } from '../filters/filter.js';
import { type Condition, correlatorOf, type Expected, expectedOfPattern } from '../waiting/condition.js';
import type { Block } from './block.js';
import { subsetTest } from './subset.js';
import type { FoundTask } from './tasks.js';
import { timeoutMsOf } from './timeout.js';

const MODES = ['one', 'any', 'all', 'sequence'];
const COMPARE_INSTEAD = 'Only a path into the input works. To compare data, write data: { total: { $gt: 100 } }';

export interface Listen {
  condition: Condition;
  timeoutMs: number | undefined;
  /** Whether the block asks for only each event's data, without the attributes. */
  readsData: boolean;
}

function expectingAt(type: Block): Expected {
  try {
    return expectedOfPattern(type.text as string);
  } catch (error) {
    throw error instanceof EvtError ? type.refuse(error.message, error.hint) : error;
  }
}

function attributeTest(model: Block): EventTest {
  const { name } = model;
  const test = subsetTest(model);
  if (name === 'data') return (event) => test(event.data);
  // Values are compared as text, because message headers carry the number 7 as "7".
  if (!model.isObject && model.value !== null) return (event) => event.text(name) === String(model.value);
  return (event) => test(event.attribute(name) ?? null);
}

/** Splits a `correlate` block into tests (entries with `expect`) and values that the events must share. */
function correlationsOf(correlate: Block | undefined): { tests: EventTest[]; shared: Block[] } {
  if (correlate && !correlate.isObject) throw correlate.refuse('"correlate" must be an object');
  const entries = (correlate?.parts() ?? []).map((entry) => entry.allow('from', 'expect'));
  const tests = entries.flatMap((entry): EventTest[] => {
    const expect = entry.get('expect')?.filled();
    const read = correlatorOf([entry.require('from').jqPath()]);
    const wanted = expect && (expect.isObject || expect.isList ? expect.json.toString() : String(expect.value));
    return expect ? [(event) => read(event) === wanted] : [];
  });
  const shared = entries.filter((entry) => !entry.get('expect')).sort((a, b) => (a.name < b.name ? -1 : 1));
  return { tests, shared };
}

function filterOf(filter: Block): Expected & { keys: string } {
  if (filter.text !== undefined) return { ...expectingAt(filter.filled()), keys: '' };
  const attributes = filter.allow('with', 'correlate').require('with').filled(COMPARE_INSTEAD);
  if (!attributes.isObject) throw attributes.refuse('"with" must be an object of attributes');
  const type = attributes.get('type');
  if (type && type.text === undefined && !type.isObject) throw type.refuse('"type" must be text');
  const ofType = type?.text === undefined ? expectedOfPattern('*') : expectingAt(type);
  const others = attributes.parts().filter(({ name, text }) => name !== 'type' || text === undefined);
  const { tests: expectations, shared } = correlationsOf(filter.get('correlate'));
  const tests = [ofType.test, ...others.map(attributeTest), ...expectations];
  return {
    // The values are left out of the label, as they may be secret.
    label: ofType.label + (others.length === 0 ? '' : ` (with ${others.map(({ name }) => name).join(', ')})`),
    patterns: ofType.patterns,
    test: (event) => tests.every((test) => test(event)),
    correlator: shared.length === 0 ? undefined : correlatorOf(shared.map((entry) => entry.require('from').jqPath())),
    keys: shared.map(({ name }) => name).join(', '),
  };
}

function conditionOf(strategy: Block, mayHaveUntil: boolean): Condition {
  strategy.allow(...MODES, ...(mayHaveUntil && strategy.get('any') ? ['until'] : []));
  const [chosen, second] = strategy.parts().filter(({ name }) => MODES.includes(name));
  if (!chosen || second) throw (second ?? strategy).refuse(`Give exactly one of ${MODES.join(', ')}`);
  const mode = chosen.name === 'one' ? 'any' : (chosen.name as Condition['mode']);
  if (chosen.name !== 'one' && !chosen.isList) throw chosen.refuse(`"${chosen.name}" must be a list of filters`);
  const filters = (chosen.name === 'one' ? [chosen] : chosen.parts()).map(filterOf);
  if (filters.length === 0 && mode !== 'any')
    throw chosen.refuse(`"${mode}" is empty, so there is nothing to wait for`);
  const keys = new Set(filters.map((filter) => filter.keys).filter(Boolean));
  if (keys.size > 1 && mode !== 'any')
    throw chosen.refuse(`Filters that "correlate" by different keys (${[...keys].join('; ')}) are not supported`);
  const until = strategy.get('until');
  if (until && keys.size > 0) throw until.refuse('"until" is not supported together with a shared "correlate"');
  if (until && !until.isObject) {
    const hint = 'Give events to stop at: until: { one: { with: { type: Order.closed } } }';
    throw until.refuse(`The jq expression ${until.json} in "until" is not supported`, hint);
  }
  return {
    mode,
    expected: filters.length === 0 ? [expectedOfPattern('*')] : filters,
    until: until && conditionOf(until, false),
  };
}

/** Compiles a `listen` task. The timeout comes from the block, else from the nearest task or workflow with one. */
export function compileListen({ block, scopes, document }: Omit<FoundTask, 'isPart'>): Listen {
  const read = block.allow('to', 'read', 'timeout').get('read');
  if (read && !['data', 'envelope', 'raw'].includes(read.text ?? ''))
    throw read.refuse('"read" must be data, envelope or raw');
  const timeout = [block, ...scopes, document].map((scope) => scope.get('timeout')).find(Boolean);
  return {
    condition: conditionOf(block.require('to'), true),
    timeoutMs: timeout && timeoutMsOf(timeout, document),
    readsData: read?.text === 'data',
  };
}
