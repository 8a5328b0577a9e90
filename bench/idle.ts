// What an idle dispatcher costs, with its watchdog, its tmux client and the tmux server. Linux only.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { join } from 'node:path';
import {
  getResidentMiB,
  listHelperPids,
  measureIdleCpuPercent,
  printCpuRow,
  runTmux,
  waitUntilSwept,
} from './dispatcher.ts';
import { createRoot, env, measureCommand, measureTmuxq, printRow, stopTmux, TMUXQ, waitUntil } from './harness.ts';

const KEPT_WORKTREE_COUNT = 100;
const WINDOW_SECONDS = 60;

/** Runs tasks that each leave an ignored file, which keeps its worktree. */
async function createKeptWorktrees(root: string): Promise<void> {
  const script = `git init -q -b main; git config user.name Bench; git config user.email bench@example.com
    echo output.log > .gitignore; git add .gitignore; git commit -qm Start`;
  measureCommand('sh', ['-ec', script], { cwd: root });
  const paths = Array.from({ length: KEPT_WORKTREE_COUNT }, (_, index) => `kept-${index}.md`).map((name) => {
    fs.writeFileSync(join(root, 'queue', name), '---\nworktree: true\n---\nBuild it.\n');
    return join(root, 'done', name);
  });
  const command = ['sh', '-c', 'touch output.log "$TMUXQ_ID.txt"'];
  const worker = spawn(process.execPath, [TMUXQ, 'work', '--agent', 'w', '--', ...command], {
    cwd: root,
    env,
    stdio: 'ignore',
  });
  for (const path of paths)
    await waitUntil(() => fs.existsSync(path) && fs.readFileSync(path, 'utf8').includes('kind=kept'));
  worker.kill();
  await once(worker, 'exit');
}

export async function benchmarkIdle(): Promise<void> {
  const root = createRoot({ agents: 16, done: 20_000 });
  await createKeptWorktrees(root);
  measureTmuxq(root, ['up', '-d']);
  await waitUntilSwept(root);
  // The board has a row of its own.
  runTmux('kill-window', '-t', ':board');
  const { pid } = JSON.parse(fs.readFileSync(join(root, 'active/.running.json'), 'utf8'));
  const bareNode = spawn(process.execPath, ['-e', 'setInterval(() => {}, 1000)'], { env });
  const label = 'idle dispatcher with its helpers and tmux; 16 agents, 20,000 done, 100 kept worktrees';
  printCpuRow(label, await measureIdleCpuPercent(pid, WINDOW_SECONDS));
  const residentMiB = [pid, ...listHelperPids(pid)].reduce((sum, each) => sum + getResidentMiB(each), 0);
  printRow('the same: resident memory', [residentMiB, getResidentMiB(bareNode.pid)], 'bare Node', 1.75, 'MiB');
  bareNode.kill();

  // The user's terminal is a pane of a second tmux server.
  runTmux('-L', 'terminal', 'new-session', '-d', '-x', '200', '-y', '51', 'env -u TMUX tmux attach');
  try {
    printCpuRow('the same, with a user attached', await measureIdleCpuPercent(pid, WINDOW_SECONDS));
  } finally {
    spawnSync('tmux', ['-L', 'terminal', 'kill-server'], { env });
    stopTmux();
  }
}
