/*
 * Writes dist/lib/*.v8 by running each frequent command in a temporary root. The bytecode then holds only the functions
 * that a typical run calls, so it is smaller and loads faster than that of a whole bundle. V8 compiles the rest on demand.
 */
import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { EXECUTABLE_PATH } from '../src/config/install.ts';

const PRELOAD_PATH = join(import.meta.dirname, 'save-bytecode.cjs');
const TEAM = 'agents:\n  a: { cli: claude, roles: [build] }\n  b: { cli: codex }\n';
const HOOK_INPUT = JSON.stringify({ hook_event_name: 'Stop', session_id: 'build' });
/** Claiming a dropped file takes other code than claiming an added one. The hook claims the first. */
const DROPPED_FILES = { 'x.md': '---\ntitle: Dropped\n---\nText\n', 'y.md': '# Dropped\n' };

/** Each with its acting agent. A later run of a bundle adds to the bytecode of the earlier ones. */
const COMMAND_LINES = [
  ['', 'add First --id t --to a --then b --priority high'],
  ['', 'add Second'],
  ['a', 'rescan'],
  ['a', 'done t -m Result'],
  ['b', 'rescan'],
  ['b', 'done t -m Approved'],
  ['a', 'hook claude'],
  ['', 'add Third --after t'],
  ['', 'show t'],
  ['', 'ls'],
  ['', 'status'],
] as const;

export function writeBytecode(): void {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'tmuxq-')));
  try {
    for (const name of ['queue', 'active', 'done']) mkdirSync(join(root, name));
    writeFileSync(join(root, 'tmuxq.yaml'), TEAM);
    for (const [name, text] of Object.entries(DROPPED_FILES)) writeFileSync(join(root, 'queue', name), text);
    for (const [agent, commandLine] of COMMAND_LINES) {
      // TMUX_TMPDIR keeps `status` away from the user's tmux server.
      const env = { PATH: process.env.PATH, HOME: root, TMUX_TMPDIR: root, TMUXQ_ROOT: root, TMUXQ_AGENT: agent };
      const args = ['--require', PRELOAD_PATH, EXECUTABLE_PATH, ...commandLine.split(' ')];
      const input = commandLine.startsWith('hook') ? HOOK_INPUT : undefined;
      const { status, stderr } = spawnSync(process.execPath, args, { cwd: root, env, input });
      // `tmuxq status` fails without tmux, which the build does not require.
      if (status !== 0 && commandLine !== 'status') throw new Error(`tmuxq ${commandLine} failed: ${stderr}`);
    }
  } finally {
    rmSync(root, { recursive: true, force: true });
  }
}
