import type { Format } from 'ajv';
import { invalid } from '../errors.js';
import { linearPattern, type TextPattern } from './linear-pattern.js';

type TextTest = (text: string) => boolean;

/** The lookaheads with which the `url` format excludes private addresses. RE2 has no lookaheads. */
const LOOKAHEADS = /\(\?!.*?\{[23]\}\)/g;
const PRIVATE_URL =
  /^[a-z]+:\/\/(?:[^\s/]+@)?(?:(?:10|127)\.\d+|169\.254|192\.168|172\.(?:1[6-9]|2\d|3[01]))\.\d+\.\d+(?::\d+)?(?:\/|$)/iu;

/** Runs the `url` format on RE2, because its expression takes minutes to reject a long run of colons. */
function linearUrlTest({ source, flags }: RegExp): TextTest {
  let patterns: { url: TextPattern; privateUrl: TextPattern } | undefined;
  return (text) => {
    patterns ??= {
      url: linearPattern(new RegExp(source.replace(LOOKAHEADS, ''), flags)),
      privateUrl: linearPattern(PRIVATE_URL),
    };
    return patterns.url.test(text) && !patterns.privateUrl.test(text);
  };
}

/** Refuses a value that exhausts the stack of the format's expression, which takes megabytes of text. */
function refusingOverflow(name: string, test: TextTest): TextTest {
  return (text) => {
    try {
      return test(text);
    } catch {
      throw invalid(`A value of ${text.length} characters is too long to check against the format ${name}`);
    }
  };
}

/** Returns the formats of `ajv-formats`, each of which takes linear time. */
export function schemaFormats(): Record<string, Format> {
  const { fullFormats } = require('ajv-formats/dist/formats.js') as {
    fullFormats: Record<string, Format> & { url: RegExp; email: RegExp; byte: TextTest };
  };
  const { url, email, byte } = fullFormats;
  return {
    ...fullFormats,
    url: linearUrlTest(url),
    email: refusingOverflow('email', (text) => email.test(text)),
    byte: refusingOverflow('byte', byte),
  };
}
