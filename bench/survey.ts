// Times every command, hook event, library call and board action on a mixed root, at the usual size and ten times that.
import fs from 'node:fs';
import { join } from 'node:path';
import { COMMANDS } from '../src/cli/table.ts';
import { benchDirectory, env, measureCommand, printHeading, stopTmux } from './harness.ts';
import { MixedRoot, type MixedSize } from './mixed-root.ts';
import { recordBoardActions } from './survey-board.ts';
import { recordBranchCommands, recordHookEvents, recordTaskCommands, recordTeamCommands } from './survey-commands.ts';
import { recordLibraryCalls } from './survey-library.ts';
import { SurveyRecorder } from './survey-recorder.ts';

const SIZES: MixedSize[] = [
  { queued: 1000, done: 5000, branches: 10 },
  { queued: 10_000, done: 50_000, branches: 100 },
];

export async function benchmarkEveryOperation(): Promise<void> {
  const columns: Map<string, number>[] = [];
  for (const size of SIZES) columns.push(await surveyRoot(size));
  const labels = [...(columns[0]?.keys() ?? [])];
  const missing = [...COMMANDS.keys()].filter(
    (name) => !labels.some((label) => new RegExp(`^\`${name}\\b`).test(label)),
  );
  if (missing.length > 0) throw new Error(`expected a survey row for each of: ${missing.join(', ')}`);
  printHeading('ms', ...SIZES.map(formatSize));
  for (const label of labels)
    console.log(`| ${label} | ${columns.map((each) => each.get(label)?.toFixed(0)).join(' | ')} |`);
}

async function surveyRoot(size: MixedSize): Promise<Map<string, number>> {
  const recorder = new SurveyRecorder(new MixedRoot(fs.mkdtempSync(join(benchDirectory, 'mixed-')), size, env));
  recorder.runTmuxq(['init'], /has queue/);
  // Otherwise the first commands that flush a file would wait for the generated ones.
  measureCommand('sync', ['--file-system', recorder.root.path]);
  await recordTaskCommands(recorder);
  await recordHookEvents(recorder);
  await recordTeamCommands(recorder);
  await recordLibraryCalls(recorder);
  await recordBoardActions(recorder);
  await recordBranchCommands(recorder);
  stopTmux();
  return recorder.figures;
}

function formatSize({ queued, done, branches }: MixedSize): string {
  return `${queued.toLocaleString('en')} queued, ${done.toLocaleString('en')} done, ${branches} branches`;
}
