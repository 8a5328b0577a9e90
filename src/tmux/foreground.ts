import { readFileSync } from 'node:fs';
import { ignoreNotFound } from '../system/errors.ts';
import { runProgram } from '../system/run-program.ts';

const SHELL_PATTERN = /^-?(?:\S*\/)?(?:ba|da|z|k|c|tc|fi|a|nu|x?on|pw)?sh(?: |$)|^-?(?:\S*\/)?nu$/;

export interface Process {
  pid: number;
  parentPid: number;
  groupId: number;
  /** The process group that has its terminal. */
  foregroundGroupId: number;
  commandLine: string;
}

/** Lists all processes, using only the `ps` options that Linux and macOS share. */
export async function listProcesses(): Promise<Process[]> {
  const columns = ['pid', 'ppid', 'pgid', 'tpgid', 'args'].flatMap((name) => ['-o', `${name}=`]);
  const { stdout, error } = await runProgram('ps', ['-A', '-ww', ...columns]);
  if (error) throw error;
  return [...stdout.matchAll(/^ *(\d+) +(\d+) +(\d+) +(-?\d+) (.*)$/gm)].map(
    ([, pid, parent, group, foreground, line]) => ({
      pid: Number(pid),
      parentPid: Number(parent),
      groupId: Number(group),
      foregroundGroupId: Number(foreground),
      commandLine: line?.trim() ?? '',
    }),
  );
}

/** Returns the pane's foreground program, or its child for `sh -c`. Returns undefined for a shell at its prompt. */
export function findForegroundProgram(processes: Process[], panePid: number): Process | undefined {
  const group = processes.find(({ pid }) => pid === panePid)?.foregroundGroupId;
  const members = processes.filter((each) => each.groupId === group);
  let program = members.find(({ pid }) => pid === group) ?? members[0];
  while (program && isBareShell(program.commandLine)) {
    const shell = program.pid;
    program = members.find(({ parentPid }) => parentPid === shell);
  }
  return program;
}

/** Whether this is a shell with no script file, which may execute its input. */
function isBareShell(commandLine: string): boolean {
  return SHELL_PATTERN.test(commandLine) && !hasScriptOperand(commandLine);
}

function hasScriptOperand(commandLine: string): boolean {
  const words = commandLine
    .replace(/ (--rcfile|--init-file|-o) \S+/g, '')
    .split(' ')
    .slice(1);
  const operand = words.findIndex((word) => !word.startsWith('-'));
  return operand >= 0 && !words.slice(0, operand).some((word) => /^-\w*[cis]/.test(word));
}

/** Whether the process runs, has its terminal, and has not turned into a shell by `exec`. */
export async function isInForeground(pid: number): Promise<boolean> {
  if (process.platform === 'linux') {
    const stat = ignoreNotFound(() => readFileSync(`/proc/${pid}/stat`, 'utf8')) ?? '';
    const [state = 'Z', , group, , , foreground] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    const words = ignoreNotFound(() => readFileSync(`/proc/${pid}/cmdline`, 'utf8')) ?? '';
    return /^[RSD]$/.test(state) && group === foreground && !isBareShell(words.replaceAll('\0', ' ').trim());
  }
  // A plus marks the foreground process group.
  const { stdout } = await runProgram('/bin/ps', ['-ww', '-o', 'stat=', '-o', 'args=', '-p', String(pid)]);
  const [, state = '', commandLine = ''] = /^\s*(\S+)\s+(.*)/.exec(stdout) ?? [];
  return /^[^TZ]*\+/.test(state) && !isBareShell(commandLine);
}

/** Whether a signal, such as that of Ctrl-Z, has stopped the process. */
export async function isStopped(pid: number): Promise<boolean> {
  if (process.platform === 'linux')
    return /\) T [^)]*$/.test(ignoreNotFound(() => readFileSync(`/proc/${pid}/stat`, 'utf8')) ?? '');
  return /^\s*T/.test((await runProgram('/bin/ps', ['-o', 'stat=', '-p', String(pid)])).stdout);
}

/** Whether the terminal device `tty` reads whole lines. A TUI keeps it in raw mode until it suspends itself. */
export async function isInCanonicalMode(tty: string): Promise<boolean> {
  const { stdout } = await runProgram('/bin/stty', [process.platform === 'linux' ? '-F' : '-f', tty, '-a']);
  return /(^|\s)icanon\b/.test(stdout);
}
