// On SIGUSR2, appends the megabytes that the program still holds: its heap and its buffers.
process.on('SIGUSR2', () => {
  globalThis.gc();
  globalThis.gc();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  require('node:fs').appendFileSync(process.env.HEAP_FILE, `${(heapUsed + arrayBuffers) / 2 ** 20}\n`);
});
