import { isUtf8 } from 'node:buffer';

const FORBIDDEN_CHARACTER = /[^\t\n\r -\ufffd]/;

/** Whether bytes are text that XML allows, which is all that a broker with `Binding.textOnly` carries. */
export function isXmlText(bytes: Buffer): boolean {
  return isUtf8(bytes) && !FORBIDDEN_CHARACTER.test(bytes.toString());
}
