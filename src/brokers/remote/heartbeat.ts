import type { Socket } from 'node:net';
import type { WebSocket } from 'ws';

const SILENT_BEATS = 3;

/**
 * Pings, and ends the connection after three heartbeats with no data. Any byte counts, so a long message on a slow
 * network is not silence. Counting heartbeats rather than time keeps a stall in this process from ending a connection.
 */
export function watchForSilence(webSocket: WebSocket, socket: Socket, beatMs: number, onSilent?: () => void): void {
  let { bytesRead } = socket;
  let silentBeats = 0;
  const timer = setInterval(() => {
    silentBeats = socket.bytesRead === bytesRead ? silentBeats + 1 : 0;
    bytesRead = socket.bytesRead;
    if (silentBeats < SILENT_BEATS) return webSocket.ping();
    onSilent?.();
    webSocket.terminate();
  }, beatMs).unref();
  webSocket.on('close', () => clearInterval(timer));
}
