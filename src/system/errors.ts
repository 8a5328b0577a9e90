/** The exit statuses of every command. */
export const EXIT_STATUS = { yes: 0, no: 1, error: 2, timeout: 124 } as const;
export type ExitStatus = (typeof EXIT_STATUS)[keyof typeof EXIT_STATUS];

/** Codes for a valid request whose answer is no. They exit with 1. */
const REFUSAL_CODES = ['task-moved', 'wrong-state', 'not-delivered', 'aborted'] as const;

export type ErrorCode =
  | (typeof REFUSAL_CODES)[number]
  | 'usage'
  | 'too-large'
  | 'invalid-root'
  | 'invalid-team'
  | 'invalid-task'
  | 'task-not-found'
  | 'ambiguous-id'
  | 'id-in-use'
  | 'not-permitted'
  | 'agent-not-found'
  | 'launch-failed'
  | 'tmux'
  | 'tmux-no-server'
  | 'tmux-no-pane'
  | 'tmux-usage'
  | 'tmux-connection-lost'
  | 'git'
  | 'git-access-denied'
  | 'git-no-repository'
  | 'worktree'
  | 'lock-timeout'
  | 'system';

/** A failure with a known cause. Code branches on `code`. The message is `problem; hint`, on one line. */
export class TmuxqError extends Error {
  override readonly name = 'TmuxqError';
  readonly code: ErrorCode;
  /** What is wrong. */
  readonly problem: string;
  /** What the user can do about it. */
  readonly hint?: string;
  readonly exitCode: ExitStatus;

  constructor(code: ErrorCode, problem: string, hint?: string, options?: ErrorOptions) {
    super(hint ? `${problem}; ${hint}` : problem, options);
    this.code = code;
    this.problem = problem;
    this.hint = hint;
    this.exitCode = REFUSAL_CODES.some((each) => each === code) ? EXIT_STATUS.no : EXIT_STATUS.error;
  }
}

/** An error in a task file or the team file. `line` counts from 1. */
export class ParseError extends Error {
  readonly line: number;

  constructor(line: number, message: string) {
    super(message);
    this.line = line;
  }
}

/** Returns whether `error` has one of `codes`: those of `TmuxqError`, or of a system call, such as `ENOENT`. */
export function hasErrorCode(error: unknown, ...codes: (ErrorCode | Uppercase<string>)[]): boolean {
  return codes.some((code) => code === (error as { code?: unknown } | undefined)?.code);
}

/** Returns whether `error` is one that a call on a network filesystem gives while its connection is lost. */
export function isConnectionError(error: unknown): boolean {
  return hasErrorCode(error, 'EIO', 'ENOTCONN', 'ECONNABORTED', 'ESTALE');
}

export function isSystemError(error: unknown): boolean {
  return (error as NodeJS.ErrnoException | undefined)?.syscall !== undefined;
}

export function getErrorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Returns undefined if `action` fails because a path does not exist. Other processes move files at any time. */
export function ignoreNotFound<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch (error) {
    if (hasErrorCode(error, 'ENOENT', 'ENOTDIR', 'ENAMETOOLONG')) return undefined;
    throw error;
  }
}

/** For a write that only saves later work, so that a read-only or full disk must not fail the command. */
export function ignoreSystemError<T>(operation: () => T): T | undefined {
  try {
    return operation();
  } catch (error) {
    if (!isSystemError(error) && !hasErrorCode(error, 'invalid-root')) throw error;
    return undefined;
  }
}
