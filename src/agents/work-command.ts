/* Resolves the program and the working directory of a worker's command. */

import { accessSync, constants, mkdirSync, realpathSync } from 'node:fs';
import { resolve } from 'node:path';
import which from 'which';
import { getWorktreePath, mapIntoWorktree } from '../queue/work-directory.ts';
import { isDisconnection } from '../system/disconnection.ts';
import { TmuxqError } from '../system/errors.ts';
import { isInside, resolveSymlinks } from '../system/files.ts';
import type { Task } from '../task/task.ts';

/** Finds the program in the first of `directories` that has it. Unchecked, a mistyped one would fail every task. */
export function resolveExecutable([program = '', ...args]: string[], directories: string[]): string[] {
  const paths = program.includes('/') ? directories.map((directory) => resolve(directory, program)) : [program];
  const found = paths.find((path) => which.sync(path, { nothrow: true }));
  if (!found)
    throw new TmuxqError('launch-failed', `cannot run ${program}: not found, or not executable`, `check the command`);
  return [found, ...args];
}

/** Returns undefined if the task's `cwd` is unusable or leaves `agentDirectory`, since any agent can write a task. */
export function resolveCommandDirectory(
  root: string,
  agentDirectory: string,
  { id, usesWorktree, metadata }: Task,
): string | undefined {
  if (!usesWorktree && !metadata.cwd) return agentDirectory;
  const requested = resolve(agentDirectory, metadata.cwd ?? '.');
  if (usesWorktree && !isInside(resolveSymlinks(agentDirectory), resolveSymlinks(requested))) return undefined;
  const directory = usesWorktree ? mapIntoWorktree(root, id, requested) : requested;
  try {
    // git checks out no empty directory.
    if (usesWorktree) mkdirSync(directory, { recursive: true });
    accessSync(`${directory}/`, constants.X_OK);
    const realPath = realpathSync.native(directory);
    return isInside(realpathSync.native(usesWorktree ? getWorktreePath(root, id) : agentDirectory), realPath)
      ? realPath
      : undefined;
  } catch (error) {
    if (isDisconnection(root, error)) throw error;
    // Whatever is wrong with a task's `cwd` fails that task, and must not stop the loop.
    return undefined;
  }
}
