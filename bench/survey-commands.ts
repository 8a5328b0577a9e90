// The survey's rows for the commands and the hook events.
import assert from 'node:assert/strict';
import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { createInterface } from 'node:readline';
import { ControlClient } from './control-client.ts';
import { env, measureNodeStartup, TMUXQ } from './harness.ts';
import { AGENT_COUNT } from './mixed-root.ts';
import { HOLDER, measureCall, type OutputMatcher, type RunOptions, type SurveyRecorder } from './survey-recorder.ts';

const IMPORT_TASK_COUNT = 100;
/** How many ids the commands that take several are given. */
const ID_COUNT = 20;
/** Shorter than the time since the root was generated. */
const LOG_PERIOD = '15s';
const AS_HOLDER = { env: { TMUXQ_AGENT: HOLDER } };

/** Records a command that needs no preparation. `ID` in `line` stands for `id`. */
function recordLine(
  recorder: SurveyRecorder,
  line: string,
  expected: OutputMatcher,
  options: RunOptions & { id?: string } = {},
): Promise<void> {
  const args = line.split(' ').map((word) => (word === 'ID' ? (options.id ?? '') : word));
  return recorder.record(`\`${line}\``, () => recorder.runTmuxq(args, expected, options));
}

/** Accepts an output with at least `matchCount` matches of `pattern`. */
function matchRepeatedly(pattern: string, matchCount: number): OutputMatcher {
  return {
    test: (output) => (output.match(new RegExp(pattern, 'gm'))?.length ?? 0) >= matchCount,
    toString: () => `${matchCount} matches of /${pattern}/`,
  };
}

export async function recordTaskCommands(recorder: SurveyRecorder): Promise<void> {
  await recorder.record('`node -e 0`', measureNodeStartup);
  await recordLine(recorder, '--help', /requeue/);
  await recordLine(recorder, 'init', /has queue/);
  await recordAdditions(recorder);
  await recordListings(recorder);
  await recordOperatorActions(recorder);
  await recordHolderActions(recorder);
}

async function recordAdditions(recorder: SurveyRecorder): Promise<void> {
  const recordAddition = (label: string, taskCount: number, args: string[], input?: string): Promise<void> =>
    recorder.record(label, () =>
      recorder.measureAddition(taskCount, () => recorder.runTmuxq(['add', ...args], /\w/, { input })),
    );
  const title = recorder.root.createTitle();
  const { tasks, checklist } = recorder.createImport(IMPORT_TASK_COUNT);
  await recordAddition('`add`', 1, [title]);
  await recordAddition('`add --after`', 1, [title, '--after', recorder.root.ids.queued[0] ?? '']);
  await recordAddition('`add --template debate`', 7, [title, '--template', 'debate', '--to', 'build-1,build-2,docs']);
  await recordAddition('`add --edit`', 1, [title, '--edit']);
  const jsonLines = tasks.map((task) => JSON.stringify(task)).join('\n');
  await recordAddition(`\`add --jsonl\`, ${tasks.length} tasks`, tasks.length, ['--jsonl'], jsonLines);
  await recordAddition(`\`add --checklist\`, ${tasks.length} tasks`, tasks.length, ['--checklist'], checklist);
}

async function recordListings(recorder: SurveyRecorder): Promise<void> {
  const { size, ids } = recorder.root;
  const [doneId = '', queuedId = ''] = [ids.done.findLast((id) => !id.includes(' ')), ids.queued.at(-1)];
  await recordLine(recorder, 'ls', matchRepeatedly('\tqueued\t', size.queued));
  await recordLine(recorder, 'ls --json', matchRepeatedly('"queued"', size.queued));
  await recordLine(recorder, 'ls done', matchRepeatedly('\tdone\t', ids.done.length));
  await recordLine(recorder, 'ls failed', /\tfailed\t/);
  // `log` skips old files by their ctime, which the generator cannot set. So it reads them all, as in a copied root.
  await recorder.record(
    '`log`, the first in a copied root',
    () => recorder.runTmuxq(['log'], /^Tasks\n.* \+\d+ -\d+ .*\nAgents\n/s),
    1,
  );
  await recordLine(recorder, 'log ID', new RegExp(`${doneId} +done`), { id: doneId });
  await recordLine(recorder, 'show ID', new RegExp(`id=${doneId}`), { id: doneId });
  await recorder.record('`show PREFIX`', () => {
    const id = recorder.createQueuedTask();
    fs.renameSync(recorder.getPath('queue', `${id}.md`), recorder.getPath('queue', `${id}-renamed.md`));
    const time = recorder.runTmuxq(['show', id], new RegExp(`id=${id}`));
    recorder.removeTasks('queue', `${id}-renamed`);
    return time;
  });
  await recorder.record(`\`show\`, ${ID_COUNT} ids`, () =>
    recorder.runTmuxq(['show', ...ids.done.slice(-ID_COUNT)], matchRepeatedly('^==> ', ID_COUNT)),
  );
  await recorder.record('`show --json`, a done task', () =>
    recorder.runTmuxq(['show', doneId, '--json'], /"state": ?"done"/),
  );
  await recorder.record('`show --json`, a queued task', () =>
    recorder.runTmuxq(['show', queuedId, '--json'], /"waiting": ?"/),
  );
  await recorder.record('`wait`, a done task', () => recorder.runTmuxq(['wait', doneId, '--json'], /"ok": ?true/));
  const waitForAll = (): number =>
    recorder.runTmuxq(['wait', '--all', '--timeout', '0'], matchRepeatedly(' is queued', size.queued), {
      expectedStatus: 124,
    });
  await recorder.record('`wait --all --timeout 0`, the first in a root', waitForAll, 1);
  await recorder.record('`wait --all --timeout 0`', waitForAll);
  await recorder.record('`events`, to its first event', async () => {
    await using events = new BackgroundCommand(recorder);
    return await recorder.measureFirstEvent(async () => JSON.parse(await events.start(['events'])).task);
  });
}

async function recordOperatorActions(recorder: SurveyRecorder): Promise<void> {
  for (const args of [['--priority', 'high'], []]) {
    await recorder.record(args.length > 0 ? '`edit --priority`' : '`edit`, in an editor', () => {
      const id = recorder.createQueuedTask();
      const time = recorder.runTmuxq(['edit', id, ...args], /was edited/);
      recorder.removeTasks('queue', id);
      return time;
    });
  }
  for (const idCount of [1, ID_COUNT]) {
    for (const [name, directory, ...args] of [
      ['requeue', 'queue/docs', '--to', 'docs'],
      ['cancel', 'done/canceled'],
    ] as const) {
      await recorder.record(`\`${name}\`${idCount > 1 ? `, ${idCount} ids` : ''}`, () => {
        const ids = Array.from({ length: idCount }, () => recorder.createQueuedTask());
        const time = recorder.runTmuxq([name, ...ids, ...args], /→/);
        recorder.removeTasks(directory, ...ids);
        return time;
      });
    }
  }
  await recorder.record('`answer`', async () => {
    const id = await recorder.createBlockedTask();
    const time = recorder.runTmuxq(['answer', id, '-m', 'The new one'], /→/);
    recorder.removeTasks(`active/${HOLDER}`, id);
    return time;
  });
}

async function recordHolderActions(recorder: SurveyRecorder): Promise<void> {
  await recorder.record('`rescan`', () => {
    const id = recorder.createQueuedTask(HOLDER);
    const time = recorder.runTmuxq(['rescan'], new RegExp(id), AS_HOLDER);
    recorder.removeTasks(`active/${HOLDER}`, id);
    return time;
  });
  for (const [name, directory, ...args] of [
    ['done', 'done'],
    ['fail', 'done/failed'],
    ['block', `active/${HOLDER}/blocked`],
    ['handoff', 'queue/docs', 'docs'],
    ['reject', 'queue/build-1'],
  ] as const) {
    await recorder.record(`\`${name}\``, async () => {
      const id = await recorder.createHeldTask();
      const time = recorder.runTmuxq([name, id, ...args, '-m', recorder.root.createTitle()], /→/, AS_HOLDER);
      recorder.removeTasks(directory, id);
      return time;
    });
  }
  await recorder.record('`work`, to the end of its first task', async () => {
    const id = recorder.createQueuedTask('script');
    await using worker = new BackgroundCommand(recorder);
    const [time] = await measureCall(() => worker.start(['work', '--agent', 'script', '--', 'true']));
    recorder.removeTasks('done', id);
    return time;
  });
  fs.rmSync(recorder.getPath('active/script'), { recursive: true });
}

export async function recordHookEvents(recorder: SurveyRecorder): Promise<void> {
  let agentCount = 0;
  /** Each sample has a new agent, so that no earlier event affects it. */
  const runHook = (
    cli: string,
    payload: object,
    expected: RegExp,
    agent = `hooked-${agentCount++}`,
  ): [number, string] => {
    const input = JSON.stringify({ session_id: 'bench', ...payload });
    const hookEnv = { TMUXQ_AGENT: agent, TMUXQ_ROOT: recorder.root.path };
    return [recorder.runTmuxq(['hook', cli], expected, { input, env: hookEnv }), recorder.getPath('active', agent)];
  };
  const limitPrompt = 'Your claude.ai usage limit has reset. Continue the task.';
  for (const [label, cli, payload] of [
    ['session start', 'claude', { hook_event_name: 'SessionStart' }],
    ['prompt', 'claude', { hook_event_name: 'UserPromptSubmit', prompt: 'Use the new API' }],
    ['error', 'claude', { hook_event_name: 'StopFailure' }],
    ['limit reset', 'claude', { hook_event_name: 'UserPromptSubmit', prompt: limitPrompt }],
    ['interrupt', 'codex', { hook_event_name: 'Interrupt' }],
    ['stop, with no task to claim', 'claude', { hook_event_name: 'Stop' }],
  ] as const) {
    await recorder.record(`\`hook\`: ${label}`, () => {
      const [time, directory] = runHook(cli, payload, /^$/);
      assert.match(fs.readFileSync(`${directory}/.turn.json`, 'utf8'), /"bench"/);
      fs.rmSync(directory, { recursive: true });
      return time;
    });
  }
  await recorder.record('`hook`: stop, which claims a task', () => {
    const id = recorder.createQueuedTask('hooked');
    const [time, directory] = runHook('claude', { hook_event_name: 'Stop' }, new RegExp(id), 'hooked');
    fs.rmSync(directory, { recursive: true });
    return time;
  });
  await recorder.record('`hook`: tool call', () => {
    const payload = {
      hook_event_name: 'PreToolUse',
      tool_name: 'Bash',
      tool_input: { command: "tmuxq done fix -m 'Fixed'" },
    };
    return runHook('claude', payload, /allow/)[0];
  });
}

/** Leaves the agents running and paused, with no dispatcher and no board. */
export async function recordTeamCommands(recorder: SurveyRecorder): Promise<void> {
  const forEveryAgent = (pattern: string): OutputMatcher => matchRepeatedly(pattern, AGENT_COUNT);
  const startTeam = (): number => recorder.runTmuxq(['up', '-d', '--no-dispatch'], forEveryAgent(': fresh'));
  const stopTeam = (): number => recorder.runTmuxq(['down'], forEveryAgent(': stopped$'));
  await recorder.record(`\`up\`, ${AGENT_COUNT} agents`, startTeam, 1);
  await recorder.record('`down`', stopTeam, 1);
  startTeam();
  using tmux = new ControlClient();
  // The board would compete with the commands for the processor.
  await tmux.runCommand('kill-window -t :board');
  await recordLine(recorder, 'status', new RegExp(`${recorder.root.size.queued} queued`));
  await recordLine(recorder, 'status --json', new RegExp(`"queued": ?${recorder.root.size.queued}`));
  await recordLine(recorder, 'doctor', forEveryAgent('ready in pane'));
  await recordLine(recorder, 'peek spare', /^>/);
  await recordLine(recorder, 'send spare hello', /^$/);
  recorder.runTmuxq(['peek', 'spare'], /got hello/);
  await recorder.record('`interrupt spare`', () => {
    recorder.runTmuxq(['send', 'spare', 'work'], /^$/);
    return recorder.runTmuxq(['interrupt', 'spare'], /spare is interrupted/);
  });
  await recordLine(recorder, 'pause spare', /spare gets no more tasks/);
  await recordLine(recorder, 'resume spare', /spare takes tasks again/);
  await recordLine(recorder, 'resume --all', forEveryAgent('takes tasks again'));
  await recordLine(recorder, 'pause --all', forEveryAgent('gets no more tasks'));
  await recordPaneCommands(recorder, tmux);
  // The first iteration in a root reads all of done/, and later ones only stat it.
  for (const [label, agent] of [
    ['the first in a root', 'review-1'],
    ['a later one', 'review-2'],
  ] as const) {
    const id = recorder.createQueuedTask(agent, 'priority: urgent');
    recorder.runTmuxq(['resume', agent], /takes tasks again/);
    await recorder.record(
      `\`dispatch --once\`, ${label}`,
      () => recorder.runTmuxq(['dispatch', '--once'], new RegExp(id)),
      1,
    );
    recorder.runTmuxq(['pause', agent], /gets no more tasks/);
    recorder.removeTasks(`active/${agent}`, id);
  }
  await recorder.record('`demo`, which uses its own root', () => recorder.runTmuxq(['demo'], /check passed/), 1);
}

async function recordPaneCommands(recorder: SurveyRecorder, tmux: ControlClient): Promise<void> {
  await recorder.record('`adopt`', async () => {
    const pane = await tmux.runCommand(`new-window -dP -F '#{pane_id}' cat -`);
    const time = recorder.runTmuxq(['adopt', pane, 'adopted', '--ready', '^$'], /is now adopted/);
    await tmux.runCommand(`kill-pane -t ${pane}`);
    fs.rmSync(recorder.getPath('active/adopted'), { recursive: true });
    return time;
  });
  const insideTmux = { env: { TMUX: await tmux.runCommand(`display -p '#{socket_path},#{pid},0'`) } };
  await recorder.record('`attach spare`, inside tmux', async () => {
    for (const command of ['select-window', 'select-pane']) await tmux.runCommand(`${command} -t :^.0`);
    const time = recorder.runTmuxq(['attach', 'spare'], /^$/, insideTmux);
    assert.match(await tmux.runCommand('capture-pane -p -S -'), /got hello/);
    return time;
  });
  await recorder.record('`attach`, which opens the board', async () => {
    const time = recorder.runTmuxq(['attach'], /^$/, insideTmux);
    await tmux.runCommand('kill-window -t :board');
    return time;
  });
}

/** Merges and deletes the root's branches. */
export async function recordBranchCommands(recorder: SurveyRecorder): Promise<void> {
  const { root } = recorder;
  const { branches: branchCount } = root.size;
  const listUnmerged = (): number => recorder.runTmuxq(['ls', 'unmerged'], matchRepeatedly('\tdone\t', branchCount));
  await recorder.record('`ls unmerged`, after a commit to the target', () => {
    root.runGit(['commit', '-q', '--allow-empty', '-m', root.createTitle()]);
    return listUnmerged();
  });
  await recorder.record('`ls unmerged`', listUnmerged);
  const [id] = root.addBranches(1);
  await recorder.record('`log`, with nearly all of done/ older than `--since`', () =>
    recorder.runTmuxq(['log', '--since', LOG_PERIOD], new RegExp(`^${id} +unmerged`, 'm')),
  );
  await recordLine(recorder, 'diff ID', /^\+\+\+ b\/src/m, { id });
  await recorder.record('`cancel`, an unmerged task', () =>
    recorder.runTmuxq(['cancel', ...root.addBranches(1)], /done\/canceled/),
  );
  await recorder.record('`merge ID`', () => recorder.runTmuxq(['merge', ...root.addBranches(1)], /merged into main/));
  const recordOnce = (line: string, pattern: string): Promise<void> =>
    recorder.record(`\`${line}\``, () => recorder.runTmuxq(line.split(' '), matchRepeatedly(pattern, branchCount)), 1);
  await recordOnce('merge --all', ': merged into main');
  await recordOnce('clean --dry-run', ': would remove tmuxq/');
  await recordOnce('clean', ': removed tmuxq/');
}

/** A command that runs until it is disposed. */
class BackgroundCommand implements AsyncDisposable {
  readonly #cwd: string;
  #process?: ChildProcessWithoutNullStreams;

  constructor({ root }: SurveyRecorder) {
    this.#cwd = root.path;
  }

  /** Starts `tmuxq` with `args`, and returns the first line of its stdout. */
  async start(args: string[]): Promise<string> {
    this.#process = spawn(process.execPath, [TMUXQ, ...args], { cwd: this.#cwd, env });
    for await (const line of createInterface({ input: this.#process.stdout })) return line;
    throw new Error(`expected a line from "${args.join(' ')}" before it exited`);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#process?.kill()) await once(this.#process, 'exit');
  }
}
