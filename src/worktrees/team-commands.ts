/* Runs the team's `setup`, `teardown` and `check` in a worktree. Hooks and the agents' commands never come here. */

import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { findCheckout, getProjectDirectory, WORKTREES_DIRECTORY } from '../config/root.ts';
import type { Logger, QueueContext } from '../queue/context.ts';
import { mapIntoWorktree } from '../queue/work-directory.ts';
import { lstatIfExists } from '../system/files.ts';
import { type Checkout, listFromGit, runGit, tryRunGit } from '../system/git.ts';
import { SSHFS_TIME_RESOLUTION_MS } from '../system/sshfs.ts';
import { reservePorts } from './ports.ts';
import { CHECK_WORKTREE_ID, findRepository, getBranchName, readMergeHeads, type Worktree } from './repository.ts';
import { listUncommitted } from './setup-changes.ts';
import {
  closeKilledSetup,
  readWorktreeState,
  recordSetupPeriod,
  updateWorktreeState,
  wasChangedBySetup,
} from './state.ts';
import { inspectSubmodules } from './submodules.ts';

const TIMEOUTS_MS = { setup: 30 * 60_000, teardown: 10 * 60_000, check: 60 * 60_000 };
/** Files whose change makes what `setup` installed out of date. */
const MANIFEST_PATTERN =
  /(^|\/)(package\.json|(package-lock|npm-shrinkwrap|packages\.lock|composer|deno)\.json|pnpm-(lock|workspace)\.yaml|[^/]*\.lock[b]?|go\.(mod|sum|work)|Cargo\.toml|pyproject\.toml|setup\.(py|cfg)|(requirements|constraints)[^/]*\.(txt|in)|Pipfile|Gemfile|[^/]*\.gemspec|mix\.exs|pom\.xml|[^/]*\.gradle(\.kts)?|[^/]*\.csproj|Package\.(swift|resolved)|pubspec\.yaml|environment\.ya?ml|\.npmrc|\.nvmrc|\.tool-versions|mise\.toml)$/;

/** Passed by the callers that may run the team's commands: the dispatcher, `work`, `merge` and `clean`. */
export interface TeamCommandContext {
  signal: AbortSignal;
  /** Gets each command line before it runs. */
  log: Logger;
}

/** Returns the variables that the team's commands and `run` steps get. */
export function getTaskVariables(root: string, id: string, branch: string, port?: number): Record<string, string> {
  const project = getProjectDirectory(root);
  return {
    TMUXQ_ID: id,
    TMUXQ_BRANCH: branch,
    TMUXQ_PROJECT: findCheckout(project) ?? project,
    TMUXQ_PORT: String(port ?? ''),
  };
}

/** Runs the command `name`, if the team has one, in the worktree `id`. Returns its failure. */
export async function runTeamCommand(
  queue: QueueContext,
  name: keyof typeof TIMEOUTS_MS,
  id: string,
  { signal, log }: TeamCommandContext,
  variables = {},
): Promise<string | undefined> {
  const { root } = queue;
  const line = queue.team[name];
  if (!line) return undefined;
  log(`${name} in ${WORKTREES_DIRECTORY}/${id}: ${line}`);
  const taskVariables = getTaskVariables(root, id, getBranchName(id), reservePorts(root, id));
  const env = { ...process.env, TMUXQ_AGENT: undefined, ...taskVariables, ...variables };
  const cwd = mapIntoWorktree(root, id, getProjectDirectory(root));
  mkdirSync(cwd, { recursive: true });
  const { runShellLine } = await import('../system/shell-line.ts');
  return runShellLine(line, { name, cwd, env, signal, timeoutMs: TIMEOUTS_MS[name] });
}

/** Returns whether `setup` has yet to run in `worktree`, or ran before its line or a manifest changed. */
export async function needsSetup(queue: QueueContext, worktree: Worktree, id: string, head = 'HEAD'): Promise<boolean> {
  const { setup } = readWorktreeState(queue.root, id);
  if (!queue.team.setup) return false;
  return (
    setup?.line !== queue.team.setup || (setup.commit !== head && hasManifestChanged(worktree, setup.commit, head))
  );
}

/** Runs `setup` if `needsSetup` says so, and records when, since the files that it leaves are no one's work. */
export async function runSetup(
  queue: QueueContext,
  worktree: Worktree,
  id: string,
  commandContext: TeamCommandContext,
  variables = {},
): Promise<string | undefined> {
  const { root } = queue;
  if (!(await needsSetup(queue, worktree, id))) return undefined;
  const commit = await runGit(worktree, ['rev-parse', 'HEAD']);
  closeKilledSetup(root, id);
  const { unclaimed } = readWorktreeState(root, id);
  const isMerging = readMergeHeads(worktree).length > 0;
  const mayHaveWork = id !== CHECK_WORKTREE_ID && (!unclaimed || isMerging);
  const workPaths = mayHaveWork ? await listWorkPaths(root, worktree, id) : [];
  const startedAt = updateWorktreeState(root, id, { setup: undefined, isTornDown: undefined, workPaths });
  if (unclaimed) updateWorktreeState(root, id, { setupStartedAt: startedAt });
  let failure: string | undefined;
  try {
    failure = await runTeamCommand(queue, 'setup', id, commandContext, variables);
    // The end of the period is rounded down where file times are whole seconds, and must still follow the last write.
    if (startedAt % SSHFS_TIME_RESOLUTION_MS === 0) await sleep(SSHFS_TIME_RESOLUTION_MS);
  } finally {
    recordSetupPeriod(root, id, startedAt);
  }
  const deletedPaths = await listFromGit(worktree, 'ls-files', '-z', '--deleted');
  updateWorktreeState(root, id, { deletedPaths });
  // Conflict markers in a manifest are for the builder to resolve first.
  if (failure && !isMerging) return failure;
  updateWorktreeState(root, id, { setup: { line: failure ? undefined : queue.team.setup, commit } });
  return undefined;
}

/** Lists the uncommitted changes, in submodules too, that no earlier run of `setup` made. */
async function listWorkPaths(root: string, worktree: Worktree, id: string): Promise<string[]> {
  const state = readWorktreeState(root, id);
  const { uncommittablePaths } = await inspectSubmodules(await findRepository(root), worktree);
  return [...(await listUncommitted(worktree)).map(({ path }) => path), ...uncommittablePaths].filter(
    (path) => !wasChangedBySetup(state, path, lstatIfExists(join(worktree.path, path))),
  );
}

export async function hasManifestChanged(checkout: Checkout, from: string, to: string): Promise<boolean> {
  const paths = await tryRunGit(checkout, 'diff-tree', '-z', '-r', '--name-only', '--end-of-options', String(from), to);
  return paths === undefined || paths.split('\0').some((path) => MANIFEST_PATTERN.test(path));
}
