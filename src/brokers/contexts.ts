import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { EvtError, fileProblem, invalid, quoted } from '../core/errors.js';
import { compactJson } from '../core/json/compact.js';
import { embeddedUrl, folders } from './home.js';

/** A named target. */
export interface NamedContext {
  url: string;
  readOnly?: boolean | undefined;
}

export interface Config {
  current?: string | undefined;
  contexts: Record<string, NamedContext>;
  /** Paths, such as `data.card.number`, whose values views mask. */
  mask: string[];
}

/** Where a command acts. */
export interface Target {
  url: string;
  context?: string | undefined;
  readOnly: boolean;
  apiKey?: string | undefined;
  /** The flags that name this target again, for commands that evt suggests. */
  flags: string[];
}

export const DEMO_CONTEXT = 'demo';

export function configPath(): string {
  return join(folders().config, 'config.json');
}

export function readConfig(): Config {
  const path = configPath();
  if (!existsSync(path)) return { contexts: {}, mask: [] };
  try {
    const config: Config = { contexts: {}, mask: [], ...JSON.parse(compactJson(readFileSync(path)).bytes.toString()) };
    if (!Array.isArray(config.mask) || config.mask.some((entry) => typeof entry !== 'string'))
      throw invalid('"mask" must be a list of paths');
    const broken = Object.entries(config.contexts).find(([, context]) => typeof context?.url !== 'string');
    if (broken) throw invalid(`Context ${quoted(broken[0])} has no "url"`);
    return config;
  } catch (error) {
    throw (error instanceof EvtError ? error : invalid(fileProblem(error))).at(path);
  }
}

/** The configured contexts, and the demo's. */
export function contextsOf(config: Config): Map<string, NamedContext> {
  return new Map(Object.entries({ [DEMO_CONTEXT]: { url: embeddedUrl('demo.db') }, ...config.contexts }));
}

/** By `--url`, else `--context`, else EVT_URL, else the current context, else the embedded store. */
export function resolveTarget(flags: {
  url?: string | undefined;
  context?: string | undefined;
  readOnly?: boolean | undefined;
}): Target {
  const common = { readOnly: flags.readOnly === true, apiKey: process.env.EVT_API_KEY || undefined };
  if (flags.url !== undefined) return { ...common, url: flags.url, flags: ['--url', flags.url] };
  if (flags.context === undefined && process.env.EVT_URL) return { ...common, url: process.env.EVT_URL, flags: [] };
  const config = readConfig();
  const name = flags.context ?? config.current;
  if (name === undefined) return { ...common, url: embeddedUrl(), flags: [] };
  const contexts = contextsOf(config);
  const context = contexts.get(name);
  if (!context)
    throw new EvtError('not-found', `There is no context ${quoted(name)}`, {
      hint: `There is ${[...contexts.keys()].join(', ')}.`,
    });
  return {
    ...common,
    url: context.url,
    context: name,
    readOnly: common.readOnly || context.readOnly === true,
    flags: ['--context', name],
  };
}
