import type { Target } from '@aws-sdk/client-eventbridge';
import { segmentsOf } from '../../core/patterns/pattern.js';
import { allPages, type Clients, forEachItem } from './clients.js';
import { unlessGone } from './queue.js';

/** The name prefix of the temporary rule and queue that a tail creates. */
export const TAP_PREFIX = 'evt-tail-';

export interface RuleTarget {
  ruleArn: string;
  ruleName: string;
  enabled: boolean;
  patterns: string[];
  targetArn: string;
  deadLetterArn: string | undefined;
  /** Whether the rule transforms or replaces the event before the target receives it. */
  reshapes: boolean;
  groupId: string | undefined;
}

const LITERAL = /^[^*+>.$[]+(?:\.[^*+>.[]+)*$/;
const MAX_EVENT_PATTERN_LENGTH = 2048;

/** Returns evt patterns that cover every type that the rule may match. */
export function patternsOfRule(eventPattern: string | undefined): string[] {
  const types: unknown = JSON.parse(eventPattern ?? '{}')['detail-type'];
  const patterns = (Array.isArray(types) ? types : [undefined]).map((type) => {
    if (typeof type === 'string') return LITERAL.test(type) ? type : '*';
    const stem = typeof type?.prefix === 'string' ? type.prefix.split('.').slice(0, -1).join('.') : '';
    return LITERAL.test(stem) ? `${stem}.*` : '*';
  });
  return patterns.includes('*') ? ['*'] : patterns;
}

/** Builds the narrowest EventBridge pattern that covers the evt patterns, because AWS bills for each matched event. */
export function ruleForPatterns(patterns: string[]): string {
  const types = patterns.map((pattern) => {
    const segments = segmentsOf(pattern);
    const wildcard = segments.findIndex((segment) => typeof segment !== 'string');
    return wildcard === -1 ? segments.join('.') : { prefix: segments.slice(0, wildcard).join('.') };
  });
  const narrow = JSON.stringify({ 'detail-type': types });
  const fits = types.length > 0 && narrow.length <= MAX_EVENT_PATTERN_LENGTH;
  return fits && !narrow.includes('{"prefix":""}') ? narrow : JSON.stringify({ source: [{ prefix: '' }] });
}

export async function readRuleTargets(clients: Clients, bus: string | undefined): Promise<RuleTarget[]> {
  const events = await clients.events();
  const buses = bus
    ? [bus]
    : await allPages(async (NextToken) => {
        const page = await events.listEventBuses({ NextToken });
        return [page.EventBuses?.map(({ Name }) => Name as string), page.NextToken];
      });
  const rules = await forEachItem(buses, (EventBusName) =>
    allPages(async (NextToken) => {
      const page = await events.listRules({ EventBusName, NextToken });
      return [page.Rules?.map((rule) => ({ ...rule, EventBusName })), page.NextToken];
    }),
  );
  const lasting = rules.flat().filter(({ Name }) => !Name?.startsWith(TAP_PREFIX));
  const ruleTargets = await forEachItem(lasting, async ({ Arn, Name, State, EventPattern, EventBusName }) => {
    const targets = await allPages<Target>(async (NextToken) => {
      const page = await unlessGone(events.listTargetsByRule({ Rule: Name, EventBusName, NextToken }));
      return [page?.Targets, page?.NextToken];
    });
    return targets.map(
      (target): RuleTarget => ({
        ruleArn: Arn as string,
        ruleName: Name as string,
        enabled: State !== 'DISABLED',
        patterns: patternsOfRule(EventPattern),
        targetArn: target.Arn as string,
        deadLetterArn: target.DeadLetterConfig?.Arn,
        reshapes: Boolean(target.Input || target.InputTransformer || (target.InputPath ?? '$') !== '$'),
        groupId: target.SqsParameters?.MessageGroupId,
      }),
    );
  });
  return ruleTargets.flat();
}
