import { existsSync, mkdirSync, realpathSync, renameSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { redactUrl } from '../core/broker/redact.js';
import { invalid, quoted } from '../core/errors.js';
import { checkName } from '../core/subscriptions/settings.js';
import {
  type Config,
  configPath,
  contextNamed,
  DEMO_CONTEXT,
  EMBEDDED_CONTEXT,
  type NamedContext,
  readConfig,
} from './contexts.js';
import { absoluteUrl } from './open.js';

/** Writes a temporary file and renames it, so that a crash leaves either the old or the new config intact. */
function writeConfig(config: Config): void {
  const path = existsSync(configPath()) ? realpathSync(configPath()) : configPath();
  const temporary = `${path}.${process.pid}`;
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  writeFileSync(temporary, `${JSON.stringify(config, null, 2)}\n`, { mode: 0o600, flush: true });
  renameSync(temporary, path);
}

function checkOwn(name: string): void {
  if (name === EMBEDDED_CONTEXT || name === DEMO_CONTEXT) throw invalid(`Context ${quoted(name)} is built in`);
}

/** Returns a phrase such as "a password or a token" if the URL may contain a secret. */
function secretIn({ url, password }: NamedContext): string | undefined {
  const credentials = /:\/\/(.*)@/s.exec(url.split('?', 1)[0] as string)?.[1];
  if (credentials !== undefined && (credentials.includes(':') || !password)) return 'a password or a token';
  const parameters = [...new URLSearchParams(url.split('?').slice(1).join('?'))];
  const secret = parameters.find(
    ([name, value]) => redactUrl(`?${name}=x`).endsWith('***') && !/^(true|false)$/.test(value) && !existsSync(value),
  );
  if (secret) return `a secret in ${quoted(secret[0])}`;
  return /:\/\/[^@/]*:[^@/]*\?.*@/s.test(url) ? 'a password or a token' : undefined;
}

/** Saves a context. Adding an identical context again succeeds, so that a set-up script can run twice. */
export function addContext(name: string, given: NamedContext, { replace = false } = {}): NamedContext {
  checkOwn(checkName(name, 'context'));
  const context = { ...given, url: absoluteUrl(given.url) };
  const hasServer = /^(?!sqlite:)[^/]*\/\//i.test(context.url);
  if (context.password && !hasServer) throw invalid('A password needs the URL of a server');
  const secret = hasServer ? secretIn(context) : undefined;
  if (secret) {
    throw invalid(
      `The URL holds ${secret}, which a context does not store`,
      'Leave it out, and say where it is with --password-env, --password-file, --api-key-env or --api-key-file.',
    );
  }
  if (context.registryPassword && !context.registry) throw invalid("The registry's password needs --registry");
  if (context.registry && secretIn({ url: context.registry, password: context.registryPassword })) {
    throw invalid(
      "The registry's URL holds a password, which a context does not store",
      'Keep only the user name in it, and say where the password is with --registry-password-env or --registry-password-file.',
    );
  }
  const config = readConfig();
  const isTaken = Object.hasOwn(config.contexts, name);
  if (isTaken && !replace && JSON.stringify(config.contexts[name]) !== JSON.stringify(context))
    throw invalid(`Context ${quoted(name)} exists, with other settings`, 'Add --replace to change it.');
  writeConfig({ ...config, contexts: { ...config.contexts, [name]: context } });
  return context;
}

export function useContext(name: string): NamedContext {
  const config = readConfig();
  const context = contextNamed(config, name);
  const isDefault = name === EMBEDDED_CONTEXT && !Object.hasOwn(config.contexts, name);
  writeConfig({ ...config, current: isDefault ? undefined : name });
  return context;
}

export function removeContext(name: string): { wasCurrent: boolean } {
  const config = readConfig();
  contextNamed(config, name);
  if (!Object.hasOwn(config.contexts, name)) checkOwn(name);
  const { [name]: _, ...contexts } = config.contexts;
  const wasCurrent = config.current === name;
  writeConfig({ ...config, contexts, current: wasCurrent ? undefined : config.current });
  return { wasCurrent };
}
