const SECRET_PARAMETER = /([?&][^=&]*(?:key|token|secret|pass|pwd|seed|jwt|auth|signature)[^=&]*=)[^&#]*/gi;

/** Hides the credentials in a URL. It works on the text, so that a URL too broken to parse is covered too. */
export function redactUrl(url: string): string {
  const credentials = (_: string, scheme: string, user: string) =>
    `${scheme}${user.includes(':') ? `${user.split(':', 1)[0]}:` : ''}***@`;
  return url.replace(SECRET_PARAMETER, '$1***').replace(/(:\/\/|%3A%2F%2F)(.*)(?:@|%40)/is, credentials);
}

export function redactUrlsIn(text: string): string {
  return text.replace(/[a-z]:\/\/\S+/gi, redactUrl);
}
