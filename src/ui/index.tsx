import { render } from 'ink';
import { App } from './components/app.js';
import { Desk } from './desk.js';
import { Painter } from './frame/painter.js';
import type { DashboardOptions } from './options.js';

/** Resolves when the operator quits. However it ends, the terminal is as it was before anything is reported. */
export async function runDashboard(options: DashboardOptions): Promise<void> {
  const desk = new Desk(options);
  const painter = new Painter(desk, process.stdout);
  const crash = (error: unknown) => desk.end(error);
  process.on('uncaughtException', crash);
  await desk.begin();
  const ink = render(<App desk={desk} painter={painter} />, {
    alternateScreen: true,
    incrementalRendering: true,
    exitOnCtrlC: false,
    // Otherwise a CI variable in the operator's shell would leave the screen blank.
    interactive: true,
    // The painter decides when to draw, and a key must not wait behind a second limit.
    maxFps: 1000,
    onRender: () => painter.painted(),
  });
  ink.waitUntilExit().then(() => desk.end(), crash);
  try {
    await desk.ended;
  } finally {
    painter.stop();
    ink.unmount();
    await desk.close();
    process.off('uncaughtException', crash);
  }
}
