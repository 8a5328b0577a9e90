import { type ErrorCode, hasErrorCode, TmuxqError } from '../system/errors.ts';
import { runOnTerminal, runProgram } from '../system/run-program.ts';
import { type ControlClient, connectControlClient, type TmuxResponse } from './control.ts';
import { formatCommandLine, type TmuxCommand } from './syntax.ts';

const COMMAND_TIMEOUT_MS = 20_000;
const LAYOUT_DEBOUNCE_MS = 1000;

let controlClient: ControlClient | undefined;
let controlUserCount = 0;
let lastLayout = { layout: '', changedAt: 0 };

/**
 * Runs commands as one step of the tmux server, and returns what they print.
 * They go in on stdin, so they may be of any length and no secret in them shows on a command line.
 */
export async function runTmux(...commands: TmuxCommand[]): Promise<string> {
  const line = formatCommandLine(commands);
  return unwrapResponse(await (controlClient?.run(line) ?? runInNewClient([], line)));
}

/** As `runTmux`, but first starts a server with this environment if none runs. */
export async function runTmuxStartingServer(env: NodeJS.ProcessEnv, ...commands: TmuxCommand[]): Promise<string> {
  return unwrapResponse(await runInNewClient(['start-server', ';'], formatCommandLine(commands), env));
}

/** As `runTmux`, but from no pane and no session, so that tmux picks the client that was used last. */
export async function runTmuxOutsidePane(...commands: TmuxCommand[]): Promise<string> {
  return unwrapResponse(
    await runInNewClient([], formatCommandLine(commands), { ...process.env, TMUX_PANE: undefined }),
  );
}

/** Returns the space-separated fields of each line that `command` prints, or no rows if no server runs. */
export async function queryRows(command: TmuxCommand): Promise<string[][]> {
  const output = await runTmux(command).catch((error: unknown) => {
    if (isNoServer(error)) return '';
    throw error;
  });
  return output.split('\n').flatMap((line) => (line ? [line.split(' ')] : []));
}

export function isNoServer(error: unknown): boolean {
  return hasErrorCode(error, 'tmux-no-server');
}

/** While `work` runs, commands use a control-mode client once `connectControlModeWhenStable` has connected one. */
export async function withControlMode<T>(work: () => Promise<T>): Promise<T> {
  controlUserCount += 1;
  try {
    return await work();
  } finally {
    controlUserCount -= 1;
    if (controlUserCount === 0) closeControlClient();
  }
}

export function closeControlClient(): void {
  controlClient?.close();
  controlClient = undefined;
  lastLayout = { layout: '', changedAt: 0 };
}

/**
 * Connects once the server's panes have been unchanged for `LAYOUT_DEBOUNCE_MS`. Up to 3.6, tmux crashes if a window or
 * a client changes while a control-mode client connects, which is likely while a team is starting.
 */
export function connectControlModeWhenStable(session: string, layout: string): void {
  if (controlClient || controlUserCount === 0) return;
  if (layout !== lastLayout.layout) lastLayout = { layout, changedAt: Date.now() };
  if (Date.now() - lastLayout.changedAt < LAYOUT_DEBOUNCE_MS) return;
  lastLayout = { layout: '', changedAt: 0 };
  const client = connectControlClient(session, () => {
    if (controlClient === client) controlClient = undefined;
  });
  controlClient = client;
}

/** Attaches this terminal to `session`, and resolves when the user detaches. */
export async function attachSession(session: string, signal?: AbortSignal): Promise<void> {
  await runOnTerminal('tmux', ['attach-session', '-t', session], { signal });
}

export async function getTmuxVersion(): Promise<string | undefined> {
  return (await runProgram('tmux', ['-V'])).stdout.trim().replace(/^tmux /, '') || undefined;
}

async function runInNewClient(leadingArgs: string[], line: string, env = process.env): Promise<TmuxResponse> {
  const options = { input: `${line}\n`, env, timeout: COMMAND_TIMEOUT_MS };
  const { stdout, stderr, error } = await runProgram('tmux', ['-u', ...leadingArgs, 'source-file', '-'], options);
  if (hasErrorCode(error, 'ENOENT')) {
    throw new TmuxqError('tmux', 'tmux is not on PATH', 'install it, as with: apt install tmux, or: brew install tmux');
  }
  // source-file prints a syntax error to stdout.
  const fallback = error?.killed ? 'the server does not answer' : stdout.trim() || error?.message;
  return { output: stdout, error: error && (stderr.trim() || fallback) };
}

function unwrapResponse({ output, error, isConnectionLost }: TmuxResponse): string {
  if (error === undefined) return output;
  throw new TmuxqError(
    isConnectionLost ? 'tmux-connection-lost' : classifyError(error),
    `tmux: ${error.split('\n')[0]}`,
  );
}

/** tmux has one exit status for all of these, so its message is the only evidence. */
function classifyError(message: string): ErrorCode {
  if (/no server running|No such file or directory\)|Connection refused|server exited|no current target/.test(message))
    return 'tmux-no-server';
  if (message.includes('usage: ')) return 'tmux-usage';
  return message.includes("can't find pane") ? 'tmux-no-pane' : 'tmux';
}
