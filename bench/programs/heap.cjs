// On SIGUSR2, appends to HEAP_FILE the MiB of heap and buffers that survive garbage collection.
process.on('SIGUSR2', () => {
  globalThis.gc();
  globalThis.gc();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  require('node:fs').appendFileSync(process.env.HEAP_FILE, `${(heapUsed + arrayBuffers) / 2 ** 20}\n`);
});
