// The launch command of each CLI, and the parsing of its hook payloads. test/clis/ checks these on the real CLIs.
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { parse as parseToml } from 'smol-toml';
import { describe, expect, test } from 'vitest';
import { PERMITTED_COMMANDS, takeOption } from '../../src/adapters/adapter.ts';
import { ADAPTERS, getAdapter } from '../../src/adapters/index.ts';
import { toScreen } from '../../src/tmux/screen.ts';
import { createTestRoot } from '../support/root.ts';

function createLaunch(cli: string, { files = {}, args = [], env = {}, ...overrides } = {}) {
  const { root, home, listTaskFiles } = createTestRoot(files);
  const defaults = {
    root,
    agent: 'a',
    cwd: root,
    args,
    env: { HOME: home, PATH: '/bin', ...env },
    instructions: 'Managed.',
  };
  const launched = getAdapter({ cli }).createLaunchCommand({ ...defaults, ...overrides });
  const values = (name: string) => takeOption(launched.args, name).values;
  return { ...launched, root, home, values, listTaskFiles };
}

/** As Codex reads them: the last setting of a key wins. */
function getCodexSettings(options) {
  const pairs = createLaunch('codex', options)
    .values('-c')
    .map((each) => /^(.*?) *= *(.*)$/s.exec(each).slice(1));
  return Object.fromEntries(pairs);
}

const parseTomlValue = (value: string) => parseToml(`value=${value}`).value;

function createScreen(rows: string[], cursorX: number, cursorY: number, overrides = {}) {
  const size = { width: 50, height: rows.length };
  return toScreen({ ...size, cursorX, cursorY, cursorVisible: true, title: '', styled: rows.join('\n'), ...overrides });
}

describe.each(ADAPTERS)('$name', ({ name, readScreen }) => {
  test("passes on the user's arguments and the conversation, and no flag that skips prompts", () => {
    const { args } = createLaunch(name, { args: ['--model', 'big'], resume: 'id-1' });
    expect(args.slice(-2)).toEqual(['--model', 'big']);
    expect(args).toContain('id-1');
    expect(args.filter((arg) => /^--?(danger|yolo|y$|full-auto|approval|permission-mode|sandbox)/.test(arg))).toEqual(
      [],
    );
  });

  test.each([
    ['a blank pane', createScreen(['', ''], 0, 0)],
    ['a shell', createScreen(['$ ls', 'a b', '$ '], 2, 2)],
    ['a shell with the prompt of a CLI', createScreen(['❯ ls', '❯\u00a0'], 2, 1)],
    ['a shell with a bold › and a dim suggestion', createScreen(['', '\x1b[1m›\x1b[0m \x1b[2mls', ''], 2, 1)],
    ['a shell with a continuation prompt', createScreen(['$ cat <<E', '>'], 2, 1)],
    ['a shell below a box that was left behind', createScreen(['─'.repeat(50), '❯\u00a0', '─'.repeat(50), '$ '], 2, 3)],
  ])('finds no box in %s', (_, screen) => {
    expect(readScreen(screen).inputText).toBeUndefined();
  });
});

test('agents may run no command that starts a program or types', () => {
  expect(
    PERMITTED_COMMANDS.filter((command) => / (work|hook|up|send|dispatch|adopt|merge|clean|diff)$/.test(command)),
  ).toEqual([]);
});

test('an unknown CLI names the known ones', () => {
  expect(() => getAdapter({ cli: 'clod' })).toThrow(/unknown cli "clod"; use one of claude, codex/);
});

describe('Claude', () => {
  test("merges the user's settings and prompts with the managed ones", () => {
    const userValue = JSON.stringify({
      model: 'opus',
      hooks: { Stop: ['user-hook'] },
      permissions: { deny: ['Bash(rm *)'] },
    });
    const args = [`--settings=${userValue}`, '--append-system-prompt', 'One.', '--append-system-prompt-file', 'two.md'];
    const { values, root } = createLaunch('claude', { args, files: { 'two.md': 'Two.' } });
    const [settings, ...others] = values('--settings').map((each) => JSON.parse(each));
    expect(others).toEqual([]);
    expect(settings).toMatchObject({ model: 'opus', permissions: { deny: ['Bash(rm *)'] } });
    expect(settings.hooks.Stop).toEqual(['user-hook', { hooks: [{ type: 'command', command: 'tmuxq hook claude' }] }]);
    expect(settings.permissions.allow).toContain(`Read(/${root}/active/a/**)`);
    expect(values('--append-system-prompt')).toEqual(['One.\n\nTwo.\n\nManaged.']);
  });

  test('keeps a settings file off the command line, and private', () => {
    const files = { 'own.json': '{"env":{"KEY":"secret"}}' };
    const { args, values, home } = createLaunch('claude', { args: ['--settings', 'own.json'], files });
    const [path] = values('--settings');
    expect(args.join()).not.toContain('secret');
    expect(path.startsWith(`${home}/.cache/tmuxq/`)).toBe(true);
    expect(JSON.parse(readFileSync(path, 'utf8')).env.KEY).toBe('secret');
    expect(statSync(path).mode & 0o777).toBe(0o600);
  });

  test('names broken settings without quoting them', () => {
    expect(() => createLaunch('claude', { args: ['--settings', '{secret'] })).toThrow(
      /^its --settings are not valid JSON;/,
    );
  });
});

describe('Codex', () => {
  const ROOTS = 'sandbox_workspace_write.writable_roots';

  test('has the same hook text for every agent and root, so that it is trusted once', () => {
    expect(getCodexSettings({ agent: 'b' })['hooks.Stop']).toBe(getCodexSettings({})['hooks.Stop']);
  });

  test.each([
    ['hooks.Stop=[]', []],
    ['hooks.Stop = [ {hooks=[{command="user-hook"}]}, ]', ['user-hook']],
  ])('keeps the hooks of -c %s', (setting, userValue) => {
    const hooks = parseTomlValue(getCodexSettings({ args: ['-c', setting] })['hooks.Stop']);
    expect(hooks.map((each) => each.hooks[0].command)).toEqual(['tmuxq hook codex', ...userValue]);
  });

  test.each([
    [{ args: ['-c', 'developer_instructions="User."'] }],
    [{ args: ['--config=developer_instructions=User.'] }],
    [{ files: { '../home/.codex/config.toml': 'developer_instructions = "User."' } }],
    [{ args: ['-p', 'x'], files: { '../home/.codex/x.config.toml': 'developer_instructions = "User."' } }],
  ])("puts the user's instructions before the managed ones: %j", (options) => {
    expect(parseTomlValue(getCodexSettings(options).developer_instructions)).toBe('User.\n\nManaged.');
  });

  test('may write to the state directories of a root outside its workspace, and not to the root', () => {
    const { values, root } = createLaunch('codex', { cwd: '/elsewhere' });
    const expected = ['queue', 'active', 'done', '.worktrees'].map((each) => `${root}/${each}`);
    expect(values('-c')).toContain(`${ROOTS}=${JSON.stringify(expected)}`);
    expect(values('--add-dir')).toEqual([]);
    expect(getCodexSettings({})[ROOTS]).toBeUndefined();
  });

  test("keeps the writable roots of a trusted project's config, relative to that file", () => {
    const { root, home } = createTestRoot({ '.codex/config.toml': `${ROOTS} = ["../cache"]` });
    writeFileSync(`${home}/config.toml`, `projects.${JSON.stringify(root)}.trust_level = "trusted"`);
    const settings = getCodexSettings({ cwd: root, env: { CODEX_HOME: home }, args: ['--add-dir', '/added'] });
    expect(parseTomlValue(settings[ROOTS])).toEqual(expect.arrayContaining([`${root}/cache`, '/added']));
  });

  test('an empty .git directory does not hide the config at the top of the checkout', () => {
    const files = { '.git/HEAD': '', 'api/.git/.keep': '', '.codex/config.toml': `${ROOTS} = ["/own"]` };
    const { root, home } = createTestRoot(files);
    writeFileSync(`${home}/config.toml`, `projects.${JSON.stringify(root)}.trust_level = "trusted"`);
    const settings = getCodexSettings({ cwd: `${root}/api`, env: { CODEX_HOME: home }, args: ['--add-dir', '/added'] });
    expect(parseTomlValue(settings[ROOTS])).toContain('/own');
  });

  const USER_PROFILE = { '../home/.codex/config.toml': 'default_permissions = "own"' };
  test.each([
    [{ files: USER_PROFILE }, 'own'],
    [{ files: USER_PROFILE, args: ['-c', 'default_permissions=:read-only'] }, ':read-only'],
    [{ files: USER_PROFILE, args: ['--sandbox', 'read-only'] }, undefined],
    [{ files: USER_PROFILE, args: ['-c', 'sandbox_mode="read-only"'] }, undefined],
    [{ files: { '.codex/config.toml': 'default_permissions = ":workspace"' } }, undefined],
  ])('extends only the permission profile that is in effect: %j', ({ args = [], files }, expected) => {
    const profile = getCodexSettings({ files, args: [...args, '--add-dir', '/added'] })['permissions.tmuxq'];
    expect(profile && parseTomlValue(profile)).toEqual(
      expected && { extends: expected, workspace_roots: { '/added': true } },
    );
  });

  test.each([
    [{ args: ['-c', `${ROOTS}=["/own"]`] }, ['/own']],
    [{ files: { '../home/.codex/config.toml': `${ROOTS} = ["/own"]` } }, ['/own']],
    [{ args: ['-c', 'sandbox_workspace_write={writable_roots=["/own"]}'] }, ['/own']],
    [{ files: { '.codex/config.toml': `${ROOTS} = ["/"]` } }, []],
  ])(
    "resumes with no --add-dir, and keeps the user's writable directories: %j",
    ({ args = [], files = {} }, userValue) => {
      const options = { resume: 'id', files, args: [...args, '--add-dir', '/added'] };
      expect(createLaunch('codex', options).values('--add-dir')).toEqual([]);
      expect(parseTomlValue(getCodexSettings(options)[ROOTS])).toEqual([...userValue, '/added']);
    },
  );
});

test("Gemini keeps the user's policies", () => {
  const managedPolicy = expect.stringMatching(/gemini-policy\.toml$/);
  const { values, home } = createLaunch('gemini');
  expect(values('--policy')).toEqual([`${home}/.gemini/policies`, managedPolicy]);
  expect(createLaunch('gemini', { args: ['--policy', 'own'] }).values('--policy')).toEqual([managedPolicy, 'own']);
  const files = { '.gemini/settings.json': '{"policyPaths":["own"]}' };
  expect(createLaunch('gemini', { files }).values('--policy')).toEqual([]);
});

test("Gemini's policy file allows exactly the permitted commands", () => {
  const { rule } = parseToml(getAdapter({ cli: 'gemini' }).bundledFiles['gemini-policy.toml']);
  expect(rule).toEqual([
    { toolName: 'run_shell_command', commandPrefix: PERMITTED_COMMANDS, decision: 'allow', priority: 100 },
  ]);
});

test.each([
  ['app', (root: string) => `${root}/.worktrees`],
  ['a,b', () => '../.worktrees'],
])("Gemini's workspace includes the worktrees of the root %j outside its cwd", (name, getExpected) => {
  const root = `${createTestRoot({ [`${name}/sub/file`]: '' }).root}/${name}`;
  expect(createLaunch('gemini', { root, cwd: `${root}/sub` }).values('--include-directories')).toEqual([
    getExpected(root),
  ]);
  expect(createLaunch('gemini', { root, cwd: root }).values('--include-directories')).toEqual([]);
});

test('OpenCode names an invalid inline config without quoting it', () => {
  expect(() => createLaunch('opencode', { env: { OPENCODE_CONFIG_CONTENT: '{secret' } })).toThrow(
    /^OPENCODE_CONFIG_CONTENT is not valid JSON or JSONC; fix or unset it$/,
  );
});

test.each(['{"model":"a//b","plugin":["own"]}', '// A comment\n{"model":"a//b", /* another */ "plugin":["own",],}'])(
  "OpenCode keeps the user's inline config %j",
  (config) => {
    const { env } = createLaunch('opencode', { env: { OPENCODE_CONFIG_CONTENT: config } });
    const plugin = ['own', expect.stringMatching(/^file:.*opencode-plugin\.js$/)];
    expect(JSON.parse(env.OPENCODE_CONFIG_CONTENT)).toEqual({ model: 'a//b', plugin });
  },
);

test.each([
  ['claude', { hook_event_name: 'UserPromptSubmit', prompt: 'Hello' }, { type: 'prompt', isAutomatic: false }],
  ['claude', { hook_event_name: 'UserPromptSubmit', prompt: '<task-notification>' }, { isAutomatic: true }],
  ['claude', { hook_event_name: 'Stop', background_tasks: [{}] }, { type: 'stop', hasBackgroundWork: true }],
  ['claude', { hook_event_name: 'StopFailure', session_id: 's' }, { type: 'error', conversation: 's' }],
  ['claude', { hook_event_name: 'SessionStart', source: 'compact' }, undefined],
  ['claude', { hook_event_name: 'Stop', agent_id: 'sub' }, undefined],
  ['codex', { hook_event_name: 'UserPromptSubmit', prompt: '<subagent_notification>' }, { isAutomatic: true }],
  ['codex', { hook_event_name: 'Interrupt' }, { type: 'interrupt' }],
  ['codex', { hook_event_name: 'Stop', agent_id: 'sub' }, undefined],
  ['pi', { type: 'stop', conversation: 7 }, { type: 'stop', conversation: undefined }],
  ['opencode', { type: 'other' }, undefined],
])('%s hook %j means %j', (cli, payload, event) => {
  expect(getAdapter({ cli }).hooks.parse(payload)).toEqual(event && expect.objectContaining(event));
});

test.each([
  [['> '], 2, { state: 'idle', inputText: '' }],
  [['>'], 2, { state: 'idle', inputText: '' }],
  [['> half'], 6, { state: 'draft', inputText: ' half' }],
  [['> old', 'Thinking'], 8, { state: 'working' }],
  [[''], 0, { state: 'starting' }],
])('any other TUI showing %j', (rows, cursorX, expected) => {
  expect(getAdapter({ ready: '^> ?$' }).readScreen(createScreen(rows, cursorX, rows.length - 1))).toEqual(expected);
});

test.each([
  [[' ⠋ Thinking... (esc to cancel, 3s)', '─'.repeat(50), ' Shift+Tab to accept edits', ''], 'working'],
  [[' > Hello', ' ⠋ Thinking... (esc to cancel, 3s)', ''], 'unknown'],
  [['  Thinking... (esc to cancel, 3s)', `  ${'─'.repeat(48)}`, '│ ● 1. Allow once', ''], 'dialog'],
])('Gemini with its cursor outside the box and the rows %j is %s', (rows, state) => {
  expect(getAdapter({ cli: 'gemini' }).readScreen(createScreen(rows, 0, rows.length - 1))).toEqual({ state });
});
