// The survey's rows for the board, each from a key to its result on the screen, while a dispatcher runs.
import { setTimeout as sleep } from 'node:timers/promises';
import { ControlClient } from './control-client.ts';
import type { Measurement } from './harness.ts';
import { measureCall, type SurveyRecorder } from './survey-recorder.ts';

/** Lets the board finish the update that the previous step caused. */
const KEY_INTERVAL_MS = 200;
/** A row may truncate a longer id. */
const VISIBLE_ID_LENGTH = 16;
/** A key that arrives during an update waits for it, so one sample would not be typical. */
const KEY_SAMPLE_COUNT = 5;
const CAPTURE_COMMAND = 'capture-pane -p -t :board';
const UNMERGED_STATUS = String.raw` \+\d+ -0 `;
const LIST_HINTS = /\? help {2}q quit/;

class BoardDriver {
  readonly tmux: ControlClient;

  constructor(tmux: ControlClient) {
    this.tmux = tmux;
  }

  waitForScreen(...patterns: RegExp[]): Promise<string> {
    return this.tmux.waitForOutput(CAPTURE_COMMAND, ...patterns);
  }

  /** Sends `keys`, which are the arguments of `send-keys`, and waits until the screen matches `patterns`. */
  async pressKeys(keys: string, ...patterns: RegExp[]): Promise<void> {
    await this.tmux.runCommand(`send-keys -t :board ${keys}`);
    await this.waitForScreen(...patterns);
  }

  async measureKey(key: string, ...patterns: RegExp[]): Promise<number> {
    await sleep(KEY_INTERVAL_MS);
    return (await measureCall(() => this.pressKeys(key, ...patterns)))[0];
  }

  /** Filters the rows down to those that contain `text`, and waits until the selected one has `statusPattern`. */
  async selectRow(text: string, statusPattern = ''): Promise<void> {
    await this.pressKeys(
      `/ '${text}' Enter`,
      new RegExp(`Esc clear /${text}`),
      new RegExp(`^> ${text.slice(0, VISIBLE_ID_LENGTH)}.*${statusPattern}`, 'm'),
    );
    // If the row appeared after the filter was typed, the board refuses the next action unless the selection is moved.
    await this.pressKeys('k');
  }

  /** Returns a pattern for the heading once its number of `state` tasks has changed by `difference`. */
  async expectCountChange(state: string, difference: number): Promise<RegExp> {
    const count = Number(new RegExp(`^.* (\\d+) ${state}`).exec(await this.waitForScreen())?.[1] ?? 0) + difference;
    return new RegExp(count > 0 ? `^.* ${count} ${state}` : `^(?!.* ${state})`);
  }
}

/** Needs every agent but `spare` to be paused. Stops the team. */
export async function recordBoardActions(recorder: SurveyRecorder): Promise<void> {
  using tmux = new ControlClient();
  const board = new BoardDriver(tmux);
  await tmux.runCommand('refresh-client -C 140,50');
  await recorder.record(
    '`up`, with the agents running, to the first screen of the board',
    async () => {
      const [time] = await measureCall(() => {
        recorder.runTmuxq(['up', '-d'], /spare: running/);
        return board.waitForScreen(/^Queue/m);
      });
      return time;
    },
    1,
  );
  await tmux.runCommand('select-window -t :board');
  await recordNavigation(recorder, board);
  await recordTaskActions(recorder, board);
  recorder.runTmuxq(['down'], /spare: stopped/);
}

async function recordNavigation(recorder: SurveyRecorder, board: BoardDriver): Promise<void> {
  const recordKey = (label: string, measure: Measurement): Promise<void> =>
    recorder.record(`board: ${label}`, measure, KEY_SAMPLE_COUNT);
  const recordPager = (label: string, key: string, expected: RegExp): Promise<void> =>
    recordKey(label, async () => {
      const time = await board.measureKey(key, /q back/, expected);
      await board.pressKeys('q', LIST_HINTS);
      return time;
    });
  await recordKey('select', async () => {
    const time = await board.measureKey('j', /^> build-2 /m);
    await board.pressKeys('k', /^> build-1 /m);
    return time;
  });
  await recordKey('filter, one character', async () => {
    await board.pressKeys('/ cach', /^> cach\s*$/m);
    const time = await board.measureKey('e', /^> cache\s*$/m);
    await board.pressKeys('Escape', LIST_HINTS);
    return time;
  });
  await recordPager('help', '?', /select a section/);
  const [id = ''] = recorder.root.addBranches(1);
  await board.selectRow(id, UNMERGED_STATUS);
  await recordPager('Enter, on a task', 'Enter', /worktree: true/);
  await recordPager('diff', 'd', /^\+\+\+ b\/src/m);
  await board.selectRow('spare');
  await recorder.record('board: Enter, on an agent', async () => {
    await sleep(KEY_INTERVAL_MS);
    const [time] = await measureCall(async () => {
      await board.pressKeys('Enter');
      await board.tmux.waitForOutput(`display -p '#{window_name}'`, /spare/);
    });
    await board.tmux.runCommand('select-window -t :board');
    return time;
  });
  await recorder.record('board: pause', async () => {
    const time = await board.measureKey('p', /^> spare +paused/m);
    await board.pressKeys('p', /^> spare +(?! |paused)/m, /resumed spare/);
    return time;
  });
}

/** Each row ends when both the message and the lists show the change. */
async function recordTaskActions(recorder: SurveyRecorder, board: BoardDriver): Promise<void> {
  const selectQueuedTask = async (): Promise<string> => {
    const id = recorder.createQueuedTask();
    await board.selectRow(id);
    return id;
  };
  await recorder.record('board: add', async () => {
    await board.pressKeys(`n 'Fix the login'`, /^> Fix the login/m);
    return board.measureKey('Enter', /^added fix-the-login/m, await board.expectCountChange('queued', 1));
  });
  await recorder.record('board: edit, with an editor that exits at once', async () =>
    board.measureKey('e', new RegExp(`${await selectQueuedTask()} was edited`)),
  );
  await recorder.record('board: cancel', async () => {
    await selectQueuedTask();
    const heading = await board.expectCountChange('queued', -1);
    await board.pressKeys('x', /y yes/);
    return board.measureKey('y', /→ done\/canceled/, heading);
  });
  await recorder.record('board: requeue', async () => {
    await board.selectRow(await recorder.createBlockedTask(), ' blocked ');
    await board.pressKeys('r', /^Requeue /m);
    return board.measureKey('Enter', /→ queue/, await board.expectCountChange('blocked', -1));
  });
  await recorder.record('board: answer', async () => {
    await board.selectRow(await recorder.createBlockedTask(), ' blocked ');
    await board.pressKeys('a Yes', /^> Yes/m);
    return board.measureKey('Enter', /→ active/, await board.expectCountChange('blocked', -1));
  });
  await recorder.record('board: merge', async () => {
    const [id = ''] = recorder.root.addBranches(1);
    await board.selectRow(id, UNMERGED_STATUS);
    const heading = await board.expectCountChange('unmerged', -1);
    await board.pressKeys('m', /y yes/);
    return board.measureKey('y', /merged into main/, heading);
  });
}
