// Generates a project whose tasks vary as real ones do, from a fixed seed.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { FORMAT_VERSION, formatEntry, type TrailEntryInput } from '../src/task/trail.ts';

export interface MixedSize {
  queued: number;
  /** Finished tasks, of which about 2% are failed and 2% canceled. */
  done: number;
  /** Done tasks whose branch is not merged. */
  branches: number;
}

/** A task's branch: one commit on top of `base`. */
interface Change {
  base: string;
  commit: string;
}

const DAY_MS = 86_400_000;
/** The finished tasks ended evenly over this period. */
const HISTORY_MS = 30 * DAY_MS;
const ENTRY_INTERVAL_MS = 90_000;
/** Every n-th finished task had a branch, which was merged and deleted. */
const MERGED_TASK_INTERVAL = 5;
const SOURCE_FILE_COUNT = 200;
const VERBS = 'Fix Add Remove Refactor Document Test Migrate Profile'.split(' ');
const WORDS = `the login redirect cache parser session token webhook invoice retry timeout schema migration index query
  handler fails when after before with without empty large nested request response user naïve café 日本語 → \`null\``.split(
  /\s+/,
);
/** Echoes each line, and after the line `work` stays busy until Ctrl-C. */
const AGENT_SCRIPT = `trap echo INT; while printf '> ' && read -r line; do echo "got $line"; [ "$line" != work ] || sleep 600; done`;
const AGENT = { command: ['sh', '-c', AGENT_SCRIPT], ready: '^> ?$' };
/** No generated task is addressed to `spare`. */
const TEAM = {
  default: 'build',
  then: ['review'],
  target: 'main',
  agents: { build: { ...AGENT, count: 4 }, review: { ...AGENT, count: 2 }, docs: AGENT, spare: AGENT },
};
export const AGENT_COUNT = 8;

export class MixedRoot {
  readonly path: string;
  readonly size: MixedSize;
  /** The ids of the generated tasks, without those that have a branch. */
  readonly ids = { queued: [] as string[], done: [] as string[] };
  readonly #env: NodeJS.ProcessEnv;
  #randomState = 1;
  #serialNumber = 0;
  /** The `id` key of the last task in another tool's format. */
  #lastExternalId?: string;

  /** Fills the empty directory `path`. `env` is for git. */
  constructor(path: string, size: MixedSize, env: NodeJS.ProcessEnv) {
    this.path = path;
    this.size = size;
    this.#env = env;
    for (const name of ['queue', 'active', 'done']) fs.mkdirSync(join(path, name));
    this.#writeFile('.worktrees/.gitignore', '*\n');
    this.#writeFile('tmuxq.yaml', JSON.stringify(TEAM));
    const changes = this.#createRepository(Math.ceil(size.done / MERGED_TASK_INTERVAL));
    for (let index = 0; index < size.done; index++) {
      const endedAt = Date.now() - HISTORY_MS * (1 - index / size.done);
      this.#addFinishedTask(endedAt, changes[index / MERGED_TASK_INTERVAL]);
    }
    this.addBranches(size.branches);
    for (let index = 0; index < size.queued; index++)
      this.#addQueuedTask(Date.now() - DAY_MS * (1 - index / size.queued));
  }

  /** Adds `branchCount` reviewed tasks to done/, each with an unmerged branch that adds one file. Returns their ids. */
  addBranches(branchCount: number): string[] {
    const base = this.runGit(['rev-parse', 'main']);
    const ids = Array.from({ length: branchCount }, () => this.createId());
    const commits = this.#importCommits(ids.map((id) => ({ branch: `tmuxq/${id}`, from: base, path: `src/${id}.js` })));
    for (const [index, id] of ids.entries()) {
      const entries = this.#createReviewedEntries(id, { base, commit: commits[index] ?? '' });
      this.#writeFile(`done/${id}.md`, this.#createBranchText() + formatTrail(id, entries, Date.now()));
    }
    return ids;
  }

  /** Returns a new id, as `add` derives one from a title. */
  createId(): string {
    const words = [this.#pick(VERBS), this.#pick(WORDS.slice(1, 15)), this.#pick(WORDS.slice(1, 15))];
    return `${words.join('-').toLowerCase()}-${(36 ** 3 + this.#serialNumber++).toString(36)}`;
  }

  /** Returns Markdown from one line to about 50 KB. The mean is about 1 KB. */
  createBody(): string {
    const rank = this.#getRandom();
    const maxParagraphCount = rank < 0.4 ? 0 : rank < 0.9 ? 5 : rank < 0.99 ? 25 : 200;
    const paragraphs = Array.from({ length: Math.ceil(this.#getRandom() * maxParagraphCount) }, () => {
      const lines = Array.from({ length: 4 }, () => this.#createSentence());
      return this.#pick([
        lines.join(' '),
        lines.join('\n'),
        `- ${lines.join('\n- ')}`,
        `\`\`\`\n${lines.join('\n')}\n\`\`\``,
      ]);
    });
    return `${[`${paragraphs.length > 0 ? '# ' : ''}${this.createTitle()}`, ...paragraphs].join('\n\n')}\n`;
  }

  createTitle(): string {
    return `${this.#pick(VERBS)} ${this.#createWords(3 + this.#getRandom() * 5)}`;
  }

  runGit(args: string[], input?: string): string {
    return execFileSync('git', args, { cwd: this.path, env: this.#env, input, encoding: 'utf8' }).trim();
  }

  /** Gives `main` its source files and then `changeCount` commits, which it returns. */
  #createRepository(changeCount: number): Change[] {
    this.runGit(['init', '-q', '-b', 'main']);
    for (const setting of ['user.name Bench', 'user.email bench@example.com', 'gc.auto 0'])
      this.runGit(['config', ...setting.split(' ')]);
    const commits = this.#importCommits(
      Array.from({ length: SOURCE_FILE_COUNT + changeCount }, (_, index) => {
        const fileIndex = index % SOURCE_FILE_COUNT;
        return { branch: 'main', path: `src/module-${fileIndex % 20}/file-${fileIndex}.js` };
      }),
    );
    this.runGit(['reset', '-q', '--hard']);
    return commits
      .slice(SOURCE_FILE_COUNT)
      .map((commit, index) => ({ base: commits[SOURCE_FILE_COUNT + index - 1] ?? '', commit }));
  }

  /** Creates a commit that writes `path` for each item, and returns their object names. */
  #importCommits(items: { branch: string; from?: string; path: string }[]): string[] {
    const commands = items.flatMap(({ branch, from, path }, index) => [
      `commit refs/heads/${branch}\nmark :${index + 1}`,
      `committer Bench <bench@example.com> ${Math.floor(Date.now() / 1000) - items.length + index} +0000`,
      `data <<END\n${this.createTitle()}\nEND`,
      ...(from ? [`from ${from}`] : []),
      `M 644 inline ${path}\ndata <<END\n${Array.from({ length: 12 }, () => `// ${this.#createSentence()}`).join('\n')}\nEND`,
      `\nget-mark :${index + 1}`,
    ]);
    return this.runGit(['fast-import', '--quiet'], `${commands.join('\n')}\n`).split('\n');
  }

  #addQueuedTask(addedAt: number): void {
    const rank = this.#getRandom();
    if (rank < 0.15) {
      const { id, text } = this.#createOtherToolTask();
      this.#writeFile(`queue/${id}.md`, text);
      return;
    }
    const id = this.createId();
    if (rank < 0.4) {
      this.#writeFile(`${rank < 0.2 ? 'queue/docs' : 'queue'}/${id}.md`, this.#varyLineEndings(this.createBody()));
    } else if (rank < 0.42) {
      const entries = [ADDED_ENTRY, ...this.#createBuildEntries(id, 'build-1', 'queue')];
      this.#writeFile(`queue/review/${id}.md`, this.createBody() + formatTrail(id, entries, addedAt));
    } else {
      // A dependency is the previous queued task, which makes chains, or a done one.
      const after = rank > 0.9 ? this.ids.queued.at(-1) : rank > 0.87 ? this.#pick(this.ids.done) : undefined;
      this.#writeFile(`queue/${id}.md`, this.#createAddedText(after) + formatTrail(id, [ADDED_ENTRY], addedAt));
    }
    this.ids.queued.push(id);
  }

  #addFinishedTask(endedAt: number, change?: Change): void {
    const rank = this.#getRandom();
    const { id, text } =
      !change && rank > 0.9
        ? this.#createOtherToolTask()
        : { id: this.createId(), text: change ? this.#createBranchText() : this.#varyLineEndings(this.createBody()) };
    const directory = change || rank > 0.05 ? 'done' : rank > 0.025 ? 'done/failed' : 'done/canceled';
    const ending = { step: 1, into: directory, text: this.#createSentence() };
    const entries: TrailEntryInput[] = [];
    if (directory === 'done') entries.push(...this.#createReviewedEntries(id, change));
    else if (directory === 'done/canceled') entries.push(ADDED_ENTRY, { event: 'canceled', from: 'queue', ...ending });
    else
      entries.push(ADDED_ENTRY, createClaimEntry('build-2'), {
        event: 'failed',
        agent: 'build-2',
        from: 'active/build-2',
        ...ending,
      });
    if (directory !== 'done') entries.push({ event: 'ended', into: directory });
    if (change)
      entries.push({
        event: 'note',
        kind: 'merged',
        commit: change.commit,
        target: 'main',
        head: change.commit,
        text: 'Merged into main.',
      });
    this.#writeFile(`${directory}/${id}.md`, text + formatTrail(id, entries, endedAt));
    if (directory === 'done' && !change) this.ids.done.push(id);
    // A task that depends on one that did not succeed would be reported as a problem.
    if (directory !== 'done') this.#lastExternalId = undefined;
  }

  /** Returns the trail of a task that was built and approved, in one case of five after a rejection. */
  #createReviewedEntries(id: string, change?: Change): TrailEntryInput[] {
    const [builder, reviewer] = [`build-${this.#pick([1, 2, 3, 4])}`, `review-${this.#pick([1, 2])}`];
    const review = [
      {
        event: 'claimed',
        agent: reviewer,
        step: 2,
        from: 'queue/review',
        as: 'review',
        text: 'Step 2 of 2 (build, review).',
      } as const,
      ...(change ? [this.#createGrantEntry(id, reviewer, change)] : []),
    ];
    const verdict = { agent: reviewer, step: 2, from: `active/${reviewer}`, text: this.#createSentence() };
    const entries = [ADDED_ENTRY, ...this.#createBuildEntries(id, builder, 'queue', change), ...review];
    if (this.#getRandom() < 0.2) {
      entries.push({ event: 'rejected', next: 1, into: `queue/${builder}`, ...verdict });
      entries.push(...this.#createBuildEntries(id, builder, `queue/${builder}`, change), ...review);
    }
    entries.push({ event: 'done', into: 'done', ...verdict }, { event: 'ended', into: 'done' });
    return change ? [...entries, { event: 'note', kind: 'committed', ...change }] : entries;
  }

  #createBuildEntries(id: string, agent: string, from: string, change?: Change): TrailEntryInput[] {
    const text = this.#getRandom() < 0.8 ? this.#createSentence() : this.createBody();
    return [
      { ...createClaimEntry(agent), from, worktree: String(change !== undefined) },
      ...(change ? [this.#createGrantEntry(id, agent, { base: change.base, commit: change.base })] : []),
      { event: 'done', agent, next: 2, step: 1, from: `active/${agent}`, into: 'queue/review', text },
      ...(change ? [{ event: 'note', kind: 'committed', ...change } as const] : []),
    ];
  }

  #createGrantEntry(id: string, agent: string, change: Change): TrailEntryInput {
    const text = `Folder: ${this.path}/.worktrees/${id}\nBranch: tmuxq/${id}\nBase: ${change.base}\nCommit: ${change.commit}`;
    return { event: 'note', kind: 'worktree', agent, ...change, target: 'main', text };
  }

  #createAddedText(after?: string): string {
    const lines = [
      this.#getRandom() < 0.3 && `title: ${this.createTitle()}`,
      this.#getRandom() < 0.3 && `to: ${this.#pick(['build', 'docs', 'build-3'])}`,
      this.#getRandom() < 0.4 && `priority: ${this.#pick(['high', 'normal', 'low', 'low'])}`,
      this.#getRandom() < 0.1 && 'timeout: 45m',
      this.#getRandom() < 0.2 && 'worktree: true',
      after && `after: [${JSON.stringify(after)}]`,
    ].filter(Boolean);
    return (lines.length > 0 ? `---\n${lines.join('\n')}\n---\n` : '') + this.createBody();
  }

  #createBranchText(): string {
    return `---\nworktree: true\n---\n${this.createBody()}`;
  }

  /** Returns a task in the format of Backlog.md. One in five depends on the previous one, by its `id` key. */
  #createOtherToolTask(): { id: string; text: string } {
    const [externalId, title] = [`task-${this.#serialNumber++}`, this.createTitle()];
    const dependencyId = this.#getRandom() < 0.2 ? this.#lastExternalId : undefined;
    this.#lastExternalId = externalId;
    const lines = [
      ...['---', `id: ${externalId}`, `title: '${title}'`, 'status: To Do', 'assignee: []'],
      ...["created_date: '2026-11-03 14:20'", 'labels:', `  - ${this.#pick(['backend', 'bug', 'ui'])}`],
      dependencyId ? `dependencies:\n  - ${dependencyId}` : 'dependencies: []',
      ...[`priority: ${this.#pick(['high', 'medium', 'P3'])}`, '---', '', this.createBody()],
    ];
    const slug = title.replace(/\W+/g, '-').replace(/-$/, '');
    return { id: `${externalId} - ${slug}`, text: this.#varyLineEndings(lines.join('\n')) };
  }

  #varyLineEndings(text: string): string {
    return this.#getRandom() < 0.1 ? text.replaceAll('\n', '\r\n') : text;
  }

  #createSentence(): string {
    return `${this.#pick(VERBS)} ${this.#createWords(4 + this.#getRandom() * 10)}.`;
  }

  #createWords(wordCount: number): string {
    return Array.from({ length: wordCount }, () => this.#pick(WORDS)).join(' ');
  }

  #pick<T>(choices: T[]): T {
    return choices[Math.floor(this.#getRandom() * choices.length)] as T;
  }

  /** The Park-Miller generator. */
  #getRandom(): number {
    this.#randomState = (this.#randomState * 48_271) % 2_147_483_647;
    return this.#randomState / 2_147_483_647;
  }

  #writeFile(relativePath: string, text: string): void {
    const path = join(this.path, relativePath);
    fs.mkdirSync(dirname(path), { recursive: true });
    fs.writeFileSync(path, text);
  }
}

const ADDED_ENTRY: TrailEntryInput = { event: 'added', format: FORMAT_VERSION };

function createClaimEntry(agent: string): TrailEntryInput {
  const route = { steps: 'build,review', worktree: 'false' };
  return {
    event: 'claimed',
    agent,
    step: 1,
    from: 'queue',
    as: 'build',
    ...route,
    text: 'Step 1 of 2 (build, review).',
  };
}

/** Dates the claims and transitions at even intervals, with the last at `endTime`. */
function formatTrail(id: string, entries: TrailEntryInput[], endTime: number): string {
  const lines = entries.map((entry, index) => {
    const time = endTime - entries.slice(index + 1).filter(({ from }) => from).length * ENTRY_INTERVAL_MS;
    return formatEntry({ ...entry, time, seen: entry.from ? index : undefined, id });
  });
  return lines.join('');
}
