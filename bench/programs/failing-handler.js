// For evt sub run --module: fails every event permanently, with one of three causes and different numbers each time.
export function errorFor(count) {
  if (count % 20 === 0) return `SMTP 550 no mailbox customer${count}@example.com`;
  if (count % 5 === 0)
    return `HTTP 503 from 10.0.${count % 256}.7:8443 for request ${(count * 7919).toString(16).padStart(8, 'a')}`;
  return `Timeout after ${5000 + (count % 97)}ms at the gateway for order-${count}`;
}

let count = 0;

export default function fail() {
  throw Object.assign(new Error(errorFor(++count)), { permanent: true });
}
