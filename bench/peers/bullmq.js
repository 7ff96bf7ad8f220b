// The plain, documented use of BullMQ: node bullmq.js PORT fail FILE | counts | retry
import { readFileSync } from 'node:fs';
import { Queue, Worker } from 'bullmq';
import { errorFor } from '../programs/failing-handler.js';

const [port, verb, file] = process.argv.slice(2);
const connection = { host: '127.0.0.1', port: Number(port) };
const queue = new Queue('billing', { connection });

/** Makes a failed job of each event. */
async function fail() {
  const lines = readFileSync(file, 'utf8').trim().split('\n');
  const jobs = lines.map((line) => ({ name: 'event', data: JSON.parse(line) }));
  for (let at = 0; at < jobs.length; at += 1000) await queue.addBulk(jobs.slice(at, at + 1000));
  const handler = (job) => Promise.reject(new Error(errorFor(Number(job.id))));
  const worker = new Worker('billing', handler, { connection, concurrency: 200 });
  let failed = 0;
  await new Promise((done) => worker.on('failed', () => ++failed === jobs.length && done()));
  await worker.close();
}

if (verb === 'fail') await fail();
else if (verb === 'retry') await queue.retryJobs();
else console.log(await queue.getFailedCount(), await queue.getWaitingCount());
await queue.close();
