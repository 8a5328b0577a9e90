import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { createMarker } from './syntax.ts';

export interface TmuxResponse {
  output: string;
  error?: string;
  /** The control-mode client exited before the response, so the command may or may not have run. */
  isConnectionLost?: boolean;
}

export interface ControlClient {
  run(line: string): Promise<TmuxResponse>;
  /** Disconnects once each command that was sent has its response. */
  close(): void;
}

/** Starts a persistent tmux client. Its round trip takes under 1 ms, where a new process takes about 10 ms. */
export function connectControlClient(session: string, onClose: () => void): ControlClient {
  const { PATH, TMUX, TMUX_TMPDIR, LANG, LC_ALL, LC_CTYPE } = process.env;
  const client = spawn(
    'tmux',
    ['-u', '-N', '-C', 'attach-session', '-E', '-f', 'no-output,ignore-size', '-t', session],
    {
      // Each variable lengthens the handshake, during which tmux up to 3.6 can crash.
      env: { PATH, TMUX, TMUX_TMPDIR, LANG, LC_ALL, LC_CTYPE },
      stdio: ['pipe', 'pipe', 'ignore'],
    },
  );
  // If tmux does not start, stdout closes. Without a free descriptor there is no stdout, and this function throws.
  client.on('error', () => {});
  const endMarker = createMarker();
  const pendingResolvers: ((response: TmuxResponse) => void)[] = [];
  let response: TmuxResponse = { output: '' };
  // The time and number of the open block. Pane text may imitate an `%end` line, but cannot predict these.
  let blockId: string | undefined;
  let blockText = '';
  let isClosing = false;
  createInterface({ input: client.stdout }).on('line', (line) => {
    if (blockId === undefined) {
      if (line.startsWith('%begin ')) blockId = line.slice('%begin '.length);
    } else if (line === `%end ${blockId}` || line === `%error ${blockId}`) {
      if (blockText === `${endMarker}\n`) {
        pendingResolvers.shift()?.(response);
        response = { output: '' };
        if (isClosing && pendingResolvers.length === 0) client.stdin.end();
      } else if (blockId.endsWith(' 1')) {
        if (line.startsWith('%error')) response.error = blockText.trim();
        else response.output += blockText;
      }
      blockId = undefined;
      blockText = '';
    } else {
      blockText += `${line}\n`;
    }
  });
  client.stdin.on('error', () => {});
  client.stdout.once('close', () => {
    onClose();
    for (const resolve of pendingResolvers.splice(0))
      resolve({ output: '', error: 'the connection was lost', isConnectionLost: true });
  });
  return {
    run(line) {
      client.stdin.write(`${line}\ndisplay-message -p ${endMarker}\n`);
      return new Promise((resolve) => pendingResolvers.push(resolve));
    },
    close() {
      isClosing = true;
      if (pendingResolvers.length === 0) client.stdin.end();
    },
  };
}
