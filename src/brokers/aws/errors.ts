import { EvtError, messageOf } from '../../core/errors.js';

const DENIED =
  /AccessDenied|Authoriz|Authentic|Credentials|Token|Signature|UnrecognizedClient|InvalidSecurity|Forbidden/;
const MISSING = /QueueDoesNotExist|NonExistentQueue|ResourceNotFound/;

interface AwsError extends NodeJS.ErrnoException {
  $metadata?: { httpStatusCode?: number };
}

/** `action` is the IAM name of the action, and `resource` is the queue, function, rule or bus in the request. */
export function translate(cause: unknown, action: string, resource: string | undefined, regionUrl: string): EvtError {
  if (cause instanceof EvtError) return cause;
  const { name, code, $metadata } = cause as AwsError;
  const status = $metadata?.httpStatusCode;
  const request = resource === undefined ? action : `${action} on ${resource}`;
  const said = messageOf(cause) || code || name;
  if (name === 'CredentialsProviderError' || name === 'TokenProviderError')
    return new EvtError('denied', `There are no usable AWS credentials: ${said}`, {
      hint: 'Set AWS_PROFILE, or sign in as you do for the AWS CLI.',
      cause,
    });
  if (DENIED.test(name) || status === 403) {
    // On a bad signature AWS echoes the signed request, with its session token, after the first line.
    return new EvtError('denied', `AWS denies ${request}: ${said.split('\n', 1)[0]}`, {
      hint: /^(lambda|events):List/.test(action)
        ? 'Allow it, or add only=sqs to the URL to work on queues alone.'
        : "Check AWS_PROFILE and the role's policy.",
      cause,
    });
  }
  if (MISSING.test(name))
    return new EvtError('not-found', `There is no ${resource ?? 'such resource'} on ${regionUrl}: ${said}`, { cause });
  if (status === undefined || status >= 500)
    return new EvtError('unreachable', `Cannot reach ${regionUrl} for ${request}: ${said}`, {
      hint: 'Check the region, the network and AWS_ENDPOINT_URL.',
      cause,
    });
  return new EvtError('failed', `AWS refuses ${request}: ${said}`, { cause });
}

/** Returns an error if the request may have taken effect. It omits `cause`, which would make the SDK retry. */
export function unanswered(cause: unknown, action: string): EvtError | undefined {
  const { code = '', name, message, $metadata } = cause as AwsError;
  const status = $metadata?.httpStatusCode;
  const neverLeft =
    /^(?:ECONNREFUSED|ENOTFOUND|EAI_AGAIN|EHOSTUNREACH|ENETUNREACH)$/.test(code) || /ProviderError$/.test(name);
  if (neverLeft || (status !== undefined && status >= 400 && status < 500)) return undefined;
  return new EvtError(
    'unreachable',
    `AWS gave no clear answer to ${action}, which may have taken effect: ${message || code}`,
    {
      facts: { unanswered: true },
    },
  );
}

export const isUnanswered = (error: EvtError) => error.facts?.unanswered === true;
