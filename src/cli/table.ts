/* Every command and option. Parsing, --help, the man page, the completions and the manual all come from here. */

export interface OptionDefinition {
  help: string;
  /** The placeholder of its value. An option without one is a flag. */
  value?: string;
  short?: string;
  /** It may be repeated, or given several values. */
  isList?: boolean;
  /** By default an empty value is rejected, since it most likely comes from an unset shell variable. */
  mayBeEmpty?: boolean;
}

export interface CommandDefinition {
  /** The arguments: `[X]` is optional, `X…` is one or more, and `-- X…` is the rest of the line. */
  usage: string;
  summary: string;
  example: string;
  options?: Record<string, OptionDefinition>;
}

export const COMMON_OPTIONS: Record<string, OptionDefinition> = {
  root: { value: 'DIR', help: 'the queue root; else $TMUXQ_ROOT, else the nearest one upward' },
  agent: { value: 'AGENT', help: 'the acting agent; else $TMUXQ_AGENT' },
  help: { short: 'h', help: 'show this help' },
};

const defineMessageOption = (help: string): Record<string, OptionDefinition> => ({
  message: { short: 'm', value: 'TEXT', mayBeEmpty: true, help: `${help}; - reads stdin` },
});
const json = { help: 'print JSON' };
const interrupt = { help: "also stop the holder's turn" };
/** One option for each front-matter key. */
const KEY_OPTIONS: Record<string, OptionDefinition> = {
  title: { value: 'TEXT', help: 'shown in lists; else the first line' },
  to: { value: 'AGENT', help: 'the agent or role that takes it' },
  then: {
    value: 'AGENT',
    isList: true,
    mayBeEmpty: true,
    help: `further steps, each an agent or role; '' for none`,
  },
  after: { value: 'ID', isList: true, help: 'tasks that must be done first' },
  priority: { value: 'PRIORITY', help: 'urgent, high, normal or low' },
  timeout: { value: 'TIME', help: 'how long before it is reported as overdue, such as 45m' },
  from: { value: 'NAME', help: 'who is notified when it finishes' },
  cwd: { value: 'DIR', help: 'its working directory' },
  worktree: { help: 'give it its own git worktree and branch; =false for none' },
};

const USER_COMMANDS: Record<string, CommandDefinition> = {
  init: {
    usage: '[DIR]',
    summary: 'create the directories, and a tmuxq.yaml for the CLIs on PATH',
    example: 'tmuxq init --team starter',
    options: { team: { value: 'TEAM', help: 'starter (build and review) or factory (lead, builders, QA, reviewers)' } },
  },
  add: {
    usage: '[TEXT…]',
    summary: 'publish a task and print its id; - reads the text from stdin',
    example: 'tmuxq add "Fix the login redirect" --to build --then review',
    options: {
      id: { value: 'NAME', help: 'its id; else one is derived from the title' },
      template: { value: 'TEMPLATE', help: 'fill the text into task, review, debate or one of your own' },
      edit: { help: 'write it in $VISUAL or $EDITOR first' },
      jsonl: { help: 'import one task for each JSON line of stdin: text, and optionally id and any key' },
      checklist: { help: 'import one task for each unchecked item of the Markdown on stdin' },
      ...KEY_OPTIONS,
    },
  },
  ls: {
    usage: '[STATE]',
    summary: 'list unfinished tasks and the latest finished, all in one state, or the unmerged',
    example: 'tmuxq ls failed | cut -f1 | xargs -n1 tmuxq requeue',
    options: { json },
  },
  log: {
    usage: '[ID…]',
    summary: 'print what happened: each started task, the incidents, and totals for each agent',
    example: 'tmuxq log --since 12h',
    options: { since: { value: 'TIME', help: 'a duration such as 12h, or a date; the default is 24h' }, json },
  },
  edit: {
    usage: 'ID',
    summary: 'edit a queued or blocked task in $VISUAL or $EDITOR, or with options change only those keys',
    example: 'tmuxq edit fix-login --priority urgent',
    options: {
      ...KEY_OPTIONS,
      after: { value: 'ID', isList: true, mayBeEmpty: true, help: `tasks that must be done first; '' for none` },
    },
  },
  show: {
    usage: 'ID…',
    summary: 'print tasks with their trails',
    example: 'tmuxq show fix-login --result',
    options: { result: { help: 'only its last result' }, path: { help: 'only its path' }, json },
  },
  wait: {
    usage: '[ID…]',
    summary: 'return when tasks finish; exit 1 if one failed or needs the user',
    example: 'tmuxq add "Fix the login" | xargs tmuxq wait --timeout 1h',
    options: {
      all: {
        help: 'every task that is unfinished, uncommitted or added meanwhile, and each failure that no wait has reported',
      },
      timeout: { value: 'TIME', help: 'exit 124 after this duration, such as 90s' },
      json,
    },
  },
  requeue: {
    usage: 'ID…',
    summary: 'put tasks back in the queue, at their step; one that was done starts over',
    example: 'tmuxq requeue fix-login --to codex -m "Start with the router"',
    options: {
      to: { value: 'AGENT', help: 'for this agent or role' },
      ...defineMessageOption('a note for the next holder'),
      interrupt,
    },
  },
  cancel: {
    usage: 'ID…',
    summary: 'move tasks to done/canceled/; also declines a failed or unmerged one',
    example: 'tmuxq cancel fix-login --interrupt',
    options: { ...defineMessageOption('the reason'), interrupt },
  },
  answer: {
    usage: 'ID',
    summary: 'answer a blocked task and return it to its holder',
    example: 'tmuxq answer fix-login -m "Use the staging database"',
    options: defineMessageOption('the answer'),
  },
};

const BRANCH_COMMANDS: Record<string, CommandDefinition> = {
  diff: {
    usage: 'ID',
    summary: "print a task's own change, uncommitted work included",
    example: 'tmuxq diff fix-login --stat',
    options: { stat: { help: 'only the files and their line counts' } },
  },
  merge: {
    usage: '[ID…]',
    summary: 'check and merge finished tasks into their target; exit 1 unless all are merged',
    example: 'tmuxq merge --all',
    options: { all: { help: 'every task that is done or at its merge step, unless it skipped steps' } },
  },
  clean: {
    usage: '',
    summary: 'remove the worktrees and branches of merged tasks, and list what is kept',
    example: 'tmuxq clean --dry-run',
    options: { 'dry-run': { help: 'only list what would be removed' } },
  },
};

const AGENT_COMMANDS: Record<string, CommandDefinition> = {
  rescan: {
    usage: '',
    summary: 'print the path of my task, claiming one if needed; exit 1 if none',
    example: 'tmuxq rescan',
  },
  done: {
    usage: 'ID',
    summary: 'append the result, and move the task to its next step or to done/',
    example: 'tmuxq done fix-login -m "Fixed, with a test"',
    options: defineMessageOption('the result'),
  },
  fail: {
    usage: 'ID',
    summary: 'move a task to done/failed/',
    example: 'tmuxq fail fix-login -m "No such page"',
    options: defineMessageOption('the reason'),
  },
  block: {
    usage: 'ID',
    summary: 'block a task until the user answers, or until other tasks finish',
    example: 'tmuxq block ship-it --on part-a part-b -m "Waiting for both parts"',
    options: {
      ...defineMessageOption('the question or the reason'),
      on: { value: 'ID', isList: true, help: 'the tasks to wait for' },
    },
  },
  handoff: {
    usage: 'ID AGENT',
    summary: 'pass a task to another agent or role',
    example: 'tmuxq handoff fix-login backend -m "The bug is in the API"',
    options: defineMessageOption('the reason'),
  },
  reject: {
    usage: 'ID',
    summary: 'send a task back to the agent that did its first step',
    example: 'tmuxq reject fix-login -m "It needs a test"',
    options: defineMessageOption('what to change'),
  },
  work: {
    usage: '-- COMMAND…',
    summary: 'be an agent without a TUI: run COMMAND for each task, with the file on stdin',
    example: 'tmuxq work --agent test -- npm test',
  },
  hook: {
    usage: 'CLI',
    summary: "what the CLIs' own hooks call; always exits 0",
    example: 'tmuxq hook claude < payload.json',
  },
};

const TEAM_COMMANDS: Record<string, CommandDefinition> = {
  up: {
    usage: '[AGENT…] [-- ARGS…]',
    summary: 'start the agents and a dispatcher, apply changes to the team file, and attach',
    example: 'tmuxq up helper --cli claude --role build -- --model opus',
    options: {
      detach: { short: 'd', help: 'do not attach' },
      'no-dispatch': { help: 'start no dispatcher' },
      cli: { value: 'CLI', help: 'add an agent that the team file does not name' },
      cwd: { value: 'DIR', help: "the added agent's working directory" },
      role: { value: 'NAME', isList: true, help: "the added agent's roles" },
    },
  },
  adopt: {
    usage: 'PANE NAME',
    summary: 'register a pane that is already running an agent',
    example: 'tmuxq adopt %3 alice --cli claude',
    options: {
      cli: { value: 'CLI', help: 'the CLI that the pane runs' },
      ready: { value: 'REGEX', help: "for any other TUI: what the cursor's line matches when it is idle" },
      busy: { value: 'REGEX', help: 'with --ready: what a row near the cursor matches while it works' },
    },
  },
  down: { usage: '[AGENT…]', summary: 'stop agents; their tasks stay where they are', example: 'tmuxq down build-2' },
  dispatch: {
    usage: '',
    summary: 'assign tasks, nudge agents and report',
    example: 'tmuxq dispatch --once',
    options: { once: { help: 'run one iteration and exit, as for cron' } },
  },
  status: {
    usage: '',
    summary: 'show what needs the user, the agents and the queue; bare tmuxq does this',
    example: 'tmuxq status --watch',
    options: { watch: { help: 'keep it up to date; on a terminal it takes keys, and ? lists them' }, json },
  },
  attach: {
    usage: '[AGENT]',
    summary: "go to an agent's pane; by default the one that has needed the user longest, else the board",
    example: 'tmuxq attach build-1',
  },
  peek: { usage: 'AGENT', summary: "print an agent's screen", example: 'tmuxq peek build-1' },
  send: {
    usage: 'AGENT TEXT…',
    summary: 'submit text to an agent, also mid-turn; - reads stdin; exit 1 unless it was submitted',
    example: 'tmuxq send build-1 "Leave the tests as they are"',
  },
  interrupt: { usage: 'AGENT', summary: "stop an agent's turn", example: 'tmuxq interrupt build-1' },
  pause: {
    usage: '[AGENT]',
    summary: 'suspend dispatch to an agent or a role',
    example: 'tmuxq pause build-1',
    options: { all: { help: 'every agent' } },
  },
  resume: {
    usage: '[AGENT]',
    summary: 'resume dispatch to a paused, interrupted or suspended agent, or to a role',
    example: 'tmuxq resume build-1',
    options: { all: { help: 'every agent' } },
  },
  events: {
    usage: '',
    summary: 'follow task and agent events as JSON lines',
    example: 'tmuxq events | grep crashed',
    options: { json },
  },
  doctor: {
    usage: '',
    summary: 'check the set-up, and print a fix for each problem',
    example: 'tmuxq doctor',
    options: { json },
  },
  demo: { usage: '', summary: 'run a temporary team that needs no API key', example: 'tmuxq demo' },
};

export const COMMAND_GROUPS = {
  'For users and scripts': USER_COMMANDS,
  'For branches': BRANCH_COMMANDS,
  'For agents': AGENT_COMMANDS,
  'For the team': TEAM_COMMANDS,
};
export const COMMANDS = new Map(Object.values(COMMAND_GROUPS).flatMap((group) => Object.entries(group)));
