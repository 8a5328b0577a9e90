/* Checks the root's filesystem, its git repository and its worktrees. */

import { accessSync, constants, readFileSync, statfsSync } from 'node:fs';
import { join } from 'node:path';
import which from 'which';
import { getProjectDirectory, STATE_DIRECTORIES, WORKTREES_DIRECTORY } from '../../config/root.ts';
import { TEAM_FILE } from '../../config/team.ts';
import { assertGitCanMerge } from '../../merge/merge.ts';
import type { QueueContext } from '../../queue/context.ts';
import { getErrorMessage } from '../../system/errors.ts';
import { listDirectory, lstatIfExists } from '../../system/files.ts';
import { tryRunGit } from '../../system/git.ts';
import { getClockOffsetMs, isOnSshfs } from '../../system/sshfs.ts';
import { toTmuxqError } from '../../system/wrap-errors.ts';
import { MERGE_STEP } from '../../task/merge-entries.ts';
import { listFinishedWithWorktree } from '../../worktrees/cleanup.ts';
import { findRepository, resolveCommit } from '../../worktrees/repository.ts';
import { createMissingTargetError } from '../../worktrees/target.ts';
import { createFailure, createPass, createWarning, type Finding } from './finding.ts';

/** Linux's type numbers for filesystems that other machines change without any event here. */
const REMOTE_FILESYSTEM_NAMES: Record<number, string> = {
  26985: 'NFS',
  4283649346: 'CIFS',
  4266872130: 'SMB',
  1702057286: 'FUSE',
  16914839: '9p',
};
/** The measurement itself can be off by a few seconds. */
const MAX_CLOCK_OFFSET_MS = 5000;
const INSTALL_GIT_HINT = 'install it, as with: apt install git, or: brew install git';
const TEST_RUNNER_FIXES = {
  vitest: `add to the vitest config: test: { exclude: [...configDefaults.exclude, '**/${WORKTREES_DIRECTORY}/**'] }`,
  jest: `add to the jest config: modulePathIgnorePatterns: ['<rootDir>/.*${WORKTREES_DIRECTORY}/']`,
};

export function checkRoot(root: string): Finding {
  try {
    for (const name of STATE_DIRECTORIES) accessSync(join(root, name), constants.W_OK);
  } catch (error) {
    return createFailure(
      'root',
      getErrorMessage(error),
      'make queue/, active/ and done/ writable; tmuxq init makes a missing one',
    );
  }
  const { type, bavail, bsize } = statfsSync(root);
  const remote = process.platform === 'linux' && REMOTE_FILESYSTEM_NAMES[type];
  if (bavail * bsize < 10 * 1024 * 1024) return createFailure('root', `the disk of ${root} is full`, 'free some space');
  if (isOnSshfs(root)) return checkClock(root);
  if (!remote) return createPass('root', root);
  return createWarning(
    'root',
    `${root} is on ${remote}, where changes from elsewhere are seen late`,
    'prefer a local disk',
  );
}

function checkClock(root: string): Finding {
  const offsetMs = Math.abs(getClockOffsetMs(root));
  if (offsetMs <= MAX_CLOCK_OFFSET_MS) return createPass('root', `${root}, on sshfs`);
  return createWarning(
    'root',
    `this host's clock and that of the server of ${root} differ by ${Math.round(offsetMs / 1000)} s, which shifts timeouts and the order of the queue`,
    'synchronise them, as with NTP',
  );
}

function hasGit(): boolean {
  return which.sync('git', { nothrow: true }) !== null;
}

export async function checkIgnored(root: string): Promise<Finding> {
  if (!hasGit())
    return createWarning('git', 'not on PATH, so it is unknown whether it ignores the tasks', INSTALL_GIT_HINT);
  const checkout = { path: root };
  if (!(await tryRunGit(checkout, 'rev-parse', '--git-dir'))) return createPass('git', 'no repository');
  const ignored = await tryRunGit(checkout, 'check-ignore', ...STATE_DIRECTORIES.map((name) => `${name}/task.md`));
  const tracked = await tryRunGit(checkout, 'ls-files', '--', ...STATE_DIRECTORIES.map((name) => `${name}/*.md`));
  if (tracked)
    return createWarning(
      'git',
      'git tracks some tasks, so a checkout can move them',
      'git rm -r --cached queue active done',
    );
  if (ignored?.split('\n').length === STATE_DIRECTORIES.length) {
    if (STATE_DIRECTORIES.every((name) => lstatIfExists(join(root, name, '.git'))))
      return createPass('git', 'ignores the tasks, and git clean -x skips them');
    const fix = `tmuxq init ${root}, after git rm --cached on any tracked file in queue/, active/ or done/`;
    return createWarning('git', 'git clean -x and git stash --all would remove the tasks', fix);
  }
  return createFailure(
    'git',
    'git does not ignore the tasks, so a stash or a clean can remove them',
    `tmuxq init ${root}`,
  );
}

export async function checkWorktrees(queue: QueueContext): Promise<Finding[]> {
  const project = getProjectDirectory(queue.root);
  if (!queue.team.worktree && !lstatIfExists(join(queue.root, WORKTREES_DIRECTORY))) return [];
  const findings = listFinishedWithWorktree(queue).map(({ id }) => {
    const path = join(queue.root, WORKTREES_DIRECTORY, id);
    return createWarning(
      'worktrees',
      `${id} has ended, and its worktree is still there`,
      `once it is merged: tmuxq clean; else save what you need, then: git worktree remove --force ${path}`,
    );
  });
  if (queue.team.worktree && !hasGit()) {
    findings.push(createFailure('worktrees', 'they need git, which is not on PATH', INSTALL_GIT_HINT));
  } else if (queue.team.worktree && !(await tryRunGit({ path: project }, 'rev-parse', '--verify', 'HEAD'))) {
    findings.push(
      createFailure(
        'worktrees',
        'they need a git repository with a commit',
        'git init and commit, or set worktree: false',
      ),
    );
  }
  const configs = listDirectory(project).filter(
    (entry) => entry.isFile() && /^(package\.json|(vite|vitest|jest)\.config\.)/.test(entry.name),
  );
  const text = configs.map(({ name }) => name + readFileSync(join(project, name), 'utf8')).join('\n');
  for (const [runner, fix] of text.includes(WORKTREES_DIRECTORY) ? [] : Object.entries(TEST_RUNNER_FIXES)) {
    if (text.includes(runner))
      findings.push(createWarning('worktrees', `${runner} would also run the tests in ${WORKTREES_DIRECTORY}/`, fix));
  }
  return findings;
}

export async function checkMerging({ root, team }: QueueContext): Promise<Finding[]> {
  const merges =
    team.followUpSteps.includes(MERGE_STEP) &&
    !team.agents.some(({ name, roles }) => [name, ...roles].includes(MERGE_STEP));
  if (merges && !team.target)
    return [createFailure('merge', 'the merge step needs a target', `add to ${TEAM_FILE}: target: main`)];
  if (!team.target || !hasGit()) return [];
  try {
    const repository = await findRepository(root);
    if (!(await resolveCommit(repository, `refs/heads/${team.target}`))) throw createMissingTargetError(team.target);
    if (merges) await assertGitCanMerge(repository);
    return [createPass('merge', `the target is ${team.target}${team.check ? '' : ', with no check'}`)];
  } catch (error) {
    const { problem, hint = '' } = toTmuxqError(error);
    return [createFailure('merge', problem, hint)];
  }
}
