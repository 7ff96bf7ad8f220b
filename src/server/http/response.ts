import { type ErrorKind, EvtError, invalid, quoted } from '../../core/errors.js';

export interface HttpResponse {
  status: number;
  headers: Record<string, string | string[]>;
  body?: string | undefined;
}

const STATUSES: Record<ErrorKind, number> = {
  invalid: 400,
  denied: 403,
  'not-found': 400,
  conflict: 409,
  failed: 500,
  unsupported: 501,
  unreachable: 503,
  timeout: 504,
};

const HEADERS: Record<number, Record<string, string>> = {
  401: { 'www-authenticate': 'Bearer' },
  503: { 'retry-after': '1' },
};

/** Creates an error that overrides the default HTTP status for its `kind`. */
export function httpError(status: number, kind: ErrorKind, message: string, hint?: string): EvtError {
  return new EvtError(kind, message, { hint, facts: { status } });
}

export function jsonResponse(status: number, json: string): HttpResponse {
  return { status, headers: { 'content-type': 'application/json', ...HEADERS[status] }, body: `${json}\n` };
}

/** Turns an error into a response, whose body is the JSON that the CLI prints for that error with `-o json`. */
export function refusalOf({ kind, message, hint, facts }: EvtError): HttpResponse {
  const { status = facts?.failedRules ? 422 : STATUSES[kind], ...rest } = facts ?? {};
  return jsonResponse(status as number, JSON.stringify({ ...rest, error: message, kind, hint }));
}

/** Refuses unknown and repeated parameters, because ignoring a typo would silently change what the request does. */
export function checkParameters(query: URLSearchParams, single: string[], repeatable: string[] = []): void {
  for (const name of new Set(query.keys())) {
    if (repeatable.includes(name)) continue;
    if (!single.includes(name))
      throw invalid(`There is no parameter ${quoted(name)}`, `There is ${[...repeatable, ...single].join(', ')}.`);
    if (query.getAll(name).length > 1) throw invalid(`The parameter ${quoted(name)} is given twice`);
  }
}
