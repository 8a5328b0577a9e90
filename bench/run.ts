// Prints the tables of docs/speed.md. Usage: npm run bench [-- PART…]
import { execFileSync } from 'node:child_process';
import { cpus } from 'node:os';
import { benchmarkBoard } from './board.ts';
import { benchmarkMerges, benchmarkWorktrees } from './branches.ts';
import { benchmarkCommands, benchmarkDrain, benchmarkStatus } from './commands.ts';
import { benchmarkNudges } from './dispatcher.ts';
import { benchmarkGrowth, benchmarkMemory } from './growth.ts';
import { printHeading } from './harness.ts';
import { benchmarkIdle } from './idle.ts';
import { benchmarkImport } from './import.ts';
import { benchmarkPeers } from './peers.ts';
import { benchmarkLargeResults, benchmarkObservers, benchmarkWait, benchmarkWorker } from './scaling.ts';
import { benchmarkEveryOperation } from './survey.ts';

const PARTS_WITH_TARGETS = {
  nudges: benchmarkNudges,
  commands: benchmarkCommands,
  status: benchmarkStatus,
  idle: benchmarkIdle,
  drain: benchmarkDrain,
  worker: benchmarkWorker,
  wait: benchmarkWait,
  results: benchmarkLargeResults,
  observers: benchmarkObservers,
  import: benchmarkImport,
  worktrees: benchmarkWorktrees,
  merges: benchmarkMerges,
  board: benchmarkBoard,
};
const PARTS: Record<string, () => Promise<void>> = {
  ...PARTS_WITH_TARGETS,
  peer: benchmarkPeers,
  survey: benchmarkEveryOperation,
  growth: benchmarkGrowth,
  memory: benchmarkMemory,
};
const requestedNames = process.argv.slice(2);
const names = requestedNames.length > 0 ? requestedNames : Object.keys(PARTS_WITH_TARGETS);
if (!names.every((name) => name in PARTS))
  throw new Error(`unknown part in "${names.join(' ')}"; expected any of ${Object.keys(PARTS).join(', ')}`);

console.log(
  `${cpus().length} cores of ${cpus()[0]?.model}, Node ${process.version}, ${String(execFileSync('tmux', ['-V'])).trim()}`,
);
if (names.some((name) => name in PARTS_WITH_TARGETS)) printHeading('work', 'tmuxq', 'baseline', 'ratio', 'target');
for (const name of names) await PARTS[name]?.();
