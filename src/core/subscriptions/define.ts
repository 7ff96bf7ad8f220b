import { type Broker, methodOf } from '../broker/broker.js';
import type { Start } from '../broker/log.js';
import type { Definition } from '../broker/subscriptions.js';
import { newId } from '../events/prepare.js';
import { checkFilter } from '../filters/mistakes.js';
import { compileSelection, type Selection, selectionOf } from '../filters/selection.js';
import { normalizePatterns } from '../patterns/pattern.js';
import { checkName, type SettingLayers, type Settings } from './settings.js';

/** The record that holds evt.yaml's `defaults:` for subscriptions that are created later. */
export const DEFAULTS_RECORD = { space: 'settings', key: 'defaults' };

export interface Declaration extends Selection {
  name: string;
  layers?: SettingLayers | undefined;
  role?: Definition['role'] | undefined;
  temporary?: boolean | undefined;
  /** Where a new subscription begins. The default is the end of the log. */
  from?: Start | undefined;
}

export function checkSelection(selection: Selection): Selection {
  const checked = { ...selectionOf(selection), patterns: normalizePatterns(selection.patterns) };
  compileSelection(checked);
  return checked;
}

export function definitionOf(declaration: Declaration): Definition {
  const { name, layers = {}, role = 'subscription', temporary = false } = declaration;
  if (declaration.where !== undefined) checkFilter(declaration.where);
  return {
    name: checkName(name),
    ...checkSelection(declaration),
    subscriberId: newId(),
    subscribedAt: Date.now(),
    role,
    temporary,
    layers,
  };
}

/** Creates or updates a definition by applying `change`, and retries if someone else changes it meanwhile. */
export async function reviseDefinition(
  broker: Broker,
  name: string,
  change: (current: Definition | undefined) => Definition,
  from: Start = 'end',
): Promise<Definition> {
  const put = methodOf(broker, 'subscriptions', 'put', 'create or change subscriptions');
  const get = methodOf(broker, 'subscriptions', 'get', 'create or change subscriptions');
  for (;;) {
    const state = await get(name);
    let definition = change(state?.definition);
    if (!state) {
      const stored = await broker.records?.get(DEFAULTS_RECORD.space, DEFAULTS_RECORD.key);
      const defaults = stored && (JSON.parse(stored.value) as Partial<Settings>);
      definition = { ...definition, layers: { defaults, ...definition.layers } };
    } else if (JSON.stringify(definition) === JSON.stringify(state.definition)) return definition;
    if (await put(definition, state ? { revision: state.revision } : { from })) return definition;
  }
}

/** Creates the subscription, or updates its selection and the given setting layers. The position is kept. */
export function declareSubscription(
  broker: Broker,
  declaration: Declaration,
  fresh = definitionOf(declaration),
): Promise<Definition> {
  const change = (current: Definition | undefined): Definition =>
    current
      ? { ...current, ...selectionOf(fresh), role: fresh.role, layers: { ...current.layers, ...fresh.layers } }
      : fresh;
  return reviseDefinition(broker, fresh.name, change, declaration.from);
}

export function orderProblem({ name, role }: Definition, { ordered, strategy }: Partial<Settings>): string | undefined {
  const breaksOrder = role !== 'subscription' && (ordered === false || strategy === 'priority');
  return breaksOrder ? `${name} is a ${role}, which takes its events in order` : undefined;
}
