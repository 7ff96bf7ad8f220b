import { validateHeaderName, validateHeaderValue } from 'node:http';
import type { Handler } from '../../core/delivery/attempt.js';
import { type ForwardOptions, forwardHandler } from '../../core/delivery/forward-handler.js';
import { webhookUrl } from '../../core/delivery/webhook.js';
import { EvtError, invalid } from '../../core/errors.js';
import { pauseSubscription } from '../../core/subscriptions/change.js';
import type { Context } from '../runtime/context.js';

const VARIABLE = /\$(?:\$|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})/g;
const SECRET_HEADER = /auth|key|token|secret|signature|cookie|password/;

/** Parses headers, expanding `$NAME` from the environment to keep secrets out of `ps`. Errors omit header values. */
function readHeaders(written: string[]): Pick<ForwardOptions, 'headers' | 'secrets'> {
  const headers: Record<string, string> = {};
  const secrets: string[] = [];
  for (const [index, text] of written.entries()) {
    const place = `--header number ${index + 1}`;
    const [, name = '', template = ''] = /^([^:]*):(.*)$/s.exec(text) ?? [];
    const value = template.trim().replace(VARIABLE, (_, bare?: string, braced?: string) => {
      const variable = bare ?? braced;
      if (variable === undefined) return '$';
      const secret = process.env[variable]?.trim();
      if (!secret)
        throw invalid(`${place} names a variable that is not set`, 'Export it. For a dollar sign, write $$.');
      secrets.push(secret);
      return secret;
    });
    try {
      validateHeaderName(name);
      validateHeaderValue(name, value);
    } catch {
      throw invalid(
        `${place} is not a valid header`,
        "Write it like 'Authorization: Bearer $TOKEN', in single quotes.",
      );
    }
    headers[name.toLowerCase()] = value;
    if (value && SECRET_HEADER.test(name.toLowerCase())) secrets.push(value.replace(/^\w+ +/, ''));
  }
  return { headers, secrets };
}

export function webhookHandler(
  context: Context,
  name: string,
  forward: string,
  { header = [], binary, reply }: { header?: string[]; binary?: boolean; reply?: boolean },
): Handler {
  let url: URL;
  try {
    url = webhookUrl(forward);
  } catch (error) {
    throw error instanceof EvtError ? error.at('--forward') : error;
  }
  const onGone = async (reason: string) => pauseSubscription(await context.broker(), name, { reason });
  return forwardHandler(url, { ...readHeaders(header), binary, reply, onGone });
}
