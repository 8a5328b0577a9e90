// The client's mount drops for a while.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import which from 'which';
import { listVerdicts } from '../support/project.ts';
import { CHECKOUT } from '../support/root.ts';
import {
  captureOutput,
  createPreloadOptions,
  createTestHosts,
  HOLDING_SCRIPT,
  INIT_REPOSITORY_SCRIPT,
  type TestHosts,
} from './hosts.ts';

/** Each starts an outage, and returns the function that ends it. */
const OUTAGES = {
  // Calls block, and fail with EIO once ssh has timed out.
  'the link is down for longer than a lease': async (hosts: TestHosts) => {
    const sshPid = await hosts.findClientPid('ssh');
    await hosts.setLink('down');
    return async () => {
      const isExpired = async () => (await hosts.server.getAgent('running')).state === 'crashed';
      await hosts.waitUntil(
        () => Date.now() - fs.statSync(hosts.resolvePath('active/running/.running.json')).mtimeMs > 20_000,
      );
      await hosts.waitUntil(isExpired);
      await hosts.waitUntil(async () => (await hosts.client.spawn(['ps', '-p', sshPid], { cwd: '/' })).exitCode === 1);
      await hosts.setLink('up');
    };
  },
  'ssh is killed': async (hosts: TestHosts, waitUntilNoticed) => {
    await hosts.disconnect();
    return () => waitUntilNoticed().then(hosts.reconnect);
  },
  'sshfs is killed and the root is mounted again': async (hosts: TestHosts, waitUntilNoticed) => {
    await hosts.killSshfs();
    return () => waitUntilNoticed().then(hosts.unmount).then(hosts.mount);
  },
  'the mount point is empty': async (hosts: TestHosts, waitUntilNoticed) => {
    await hosts.unmount();
    return async () => {
      await waitUntilNoticed();
      expect(await hosts.client.runShell(`ls -A ${hosts.root}`)).toBe('');
      await hosts.mount();
    };
  },
};

test.each(Object.keys(OUTAGES))('no task is lost or run twice when %s', async (outage) => {
  const hosts = await createTestHosts({ mountsRoot: outage === 'the mount point is empty', auto_recover: true });
  const { server, client } = hosts;
  const dispatcher = captureOutput(server.run('dispatch'));
  // The command of `running` outlasts the outage, and that of `finishing` ends during it.
  const agents = ['running', 'finishing', 'idle'];
  const [running, finishing, idle] = await Promise.all(agents.map((name) => client.startWorker(name, HOLDING_SCRIPT)));
  const addTask = (id: string, agent = id) => server.runExpectingSuccess('add', id, '--id', id, '--to', agent);
  for (const id of ['running', 'finishing']) await addTask(id);
  await hosts.waitUntil(() => hosts.readHomeLines('runs').length === 2);
  await server.startWorker('local', HOLDING_SCRIPT);
  const waiting = captureOutput(client.run('wait', '--all', '--json'));
  await hosts.waitUntil(() => hosts.isWatching(client, 'wait') || waiting.assertRunning());

  const endOutage = await OUTAGES[outage](hosts, () =>
    hosts.waitUntil(
      () =>
        finishing.includes('cannot write the result') &&
        [idle, waiting].every((output) => output.includes('waiting for the mount')),
    ),
  );
  for (const id of ['finishing', 'local', 'idle']) hosts.createHomeFile(`release-${id}`);
  await hosts.waitUntil(() => hosts.readHomeLines('finished').includes('finishing') || finishing.assertRunning());
  for (const id of ['local', 'idle']) await addTask(id);
  await hosts.waitForFile('done/local.md');
  await endOutage();

  await hosts.waitUntil(() => finishing.includes('finishing → done/') && idle.includes('idle → done/'));
  await hosts.waitUntil(async () => running.assertRunning() ?? (await server.getAgent('running')).state === 'running');
  const laterIds = agents.map((agent) => `${agent}-later`);
  for (const agent of agents) await addTask(`${agent}-later`, agent);
  for (const id of ['running', ...laterIds]) hosts.createHomeFile(`release-${id}`);
  const { exitCode, stdout, stderr } = await waiting.exited;
  expect(exitCode, stderr).toBe(0);
  expect(JSON.parse(stdout).tasks.map(({ id }) => id)).toEqual(expect.arrayContaining(['running', 'finishing']));
  await server.runExpectingSuccess('wait', ...laterIds);

  const ids = [...agents, 'local', ...laterIds].sort();
  expect(hosts.readHomeLines('runs').sort()).toEqual(ids);
  expect(hosts.listTaskFiles()).toEqual(ids.map((id) => `done/${id}.md`).sort());
  expect((await server.runJson('ls', 'done')).map(({ result }) => result).sort()).toEqual(ids.map((id) => `did ${id}`));
  for (const output of [running, finishing, idle, dispatcher]) output.assertRunning();
});

test('a loop whose name was taken during an outage stops its command, and leaves the records of the new loop', async () => {
  const hosts = await createTestHosts();
  await hosts.server.runExpectingSuccess('add', 'Hold', '--id', 't');
  const first = await hosts.client.startWorker('w', HOLDING_SCRIPT);
  await hosts.waitUntil(() => hosts.readHomeLines('runs').length === 1 && hosts.hasFile('active/w/.command.json'));
  const { namespace } = hosts.readRecord('active/w/.command.json');
  await hosts.disconnect();
  fs.utimesSync(hosts.resolvePath('active/w/.running.json'), 1, 1);
  await hosts.server.startWorker('w', HOLDING_SCRIPT);
  await hosts.waitUntil(() => hosts.readRecord('active/w/.command.json').namespace !== namespace);
  await hosts.reconnect();
  await hosts.waitUntil(() => first.includes('t was interrupted'));
  expect(hosts.hasFile('active/w/.command.json')).toBe(true);
  hosts.createHomeFile('release-t');
  await hosts.server.runExpectingSuccess('wait', 't');
  expect([hosts.readHomeLines('finished'), hosts.listTaskFiles()]).toEqual([['t'], ['done/t.md']]);
});

test('a backlog runs once while the connection is killed again and again', async () => {
  const hosts = await createTestHosts();
  const ids = Array.from({ length: 80 }, (_, index) => `t${index}`).sort();
  const script = 'echo "$ID" >> ~/runs; head -n 1';
  const workers = await Promise.all(['a', 'b'].map((agent) => hosts.client.startWorker(agent, script)));
  hosts.writeFiles(Object.fromEntries(ids.map((id) => [`queue/${id}.md`, `${id}\n`])));
  const countRuns = () => {
    for (const worker of workers) worker.assertRunning();
    return hosts.readHomeLines('runs').length;
  };
  for (let runCount = 0; runCount < ids.length - 10; runCount = countRuns()) {
    await hosts.waitUntil(() => countRuns() > runCount + 5);
    await hosts.killConnection();
  }
  await hosts.waitUntil(() => countRuns() && hosts.listTaskFiles().every((path) => path.startsWith('done/')));
  expect(workers.map(({ read }) => read()).join()).toMatch(/waiting for the mount|cannot write the result/);
  expect(hosts.readHomeLines('runs').sort()).toEqual(ids);
  expect(hosts.listTaskFiles()).toEqual(ids.map((id) => `done/${id}.md`).sort());
  expect((await hosts.server.runJson('ls', 'done')).filter(({ id, result }) => result !== id)).toEqual([]);
});

test('an agent behind ssh finishes its task after its verb has failed in an outage', async () => {
  const hosts = await createTestHosts();
  const { server } = hosts;
  const agents = { far: { cli: 'claude', wrap: ['ssh', '-F', hosts.sshConfig, '-t', 'client'] } };
  hosts.writeFiles({ 'tmuxq.yaml': JSON.stringify({ agents }) });
  await server.runExpectingSuccess('up', '-d');
  await server.runExpectingSuccess('add', 'HOLD it', '--id', 't');
  await hosts.waitUntil(() => hosts.readFile('active/far/.turn.json').includes('prompted'));
  await hosts.waitUntil(async () => (await server.getAgent('far')).state === 'running');
  await hosts.disconnect();
  const verb = await hosts.client.run('done', 't', '--agent', 'far', '--root', hosts.root, { cwd: '/' });
  expect([verb.exitCode, verb.stderr]).toEqual([2, expect.stringContaining('EIO')]);
  await hosts.reconnect();
  hosts.setFlag('far', 'release');
  await server.runExpectingSuccess('wait', 't');
  expect(listVerdicts(hosts.readFile('done/t.md'))).toEqual(['done far']);
});

test('a dispatcher on the client goes on after an outage, and wait times out during one', async () => {
  const hosts = await createTestHosts({ notify: 'cat >> "$HOME/notified"' });
  const { server, client } = hosts;
  await server.runExpectingSuccess('add', 'Never run', '--id', 't');
  const dispatcher = captureOutput(client.run('dispatch'));
  await hosts.waitForFile('active/.reports.json');
  const waiting = captureOutput(client.run('wait', 't', '--timeout', '8'));
  await hosts.waitUntil(() => hosts.isWatching(client, 'wait') || waiting.assertRunning());
  await hosts.disconnect();
  await hosts.waitUntil(() => dispatcher.includes('waiting for the mount'));
  expect((await waiting.exited).exitCode, waiting.read()).toBe(124);
  await server.runExpectingSuccess('cancel', 't');
  await hosts.reconnect();
  await hosts.waitUntil(() => dispatcher.assertRunning() ?? hosts.readNotifications().some(({ id }) => id === 't'));
});

test('a setup that spans an outage runs to its end before the command starts', async () => {
  const setup = 'echo started >> ~/setting-up; until [ -e ~/set-up ]; do sleep 0.05; done; touch installed';
  const hosts = await createTestHosts({ setup });
  await hosts.server.runShell(INIT_REPOSITORY_SCRIPT, hosts.root);
  await hosts.server.runExpectingSuccess('add', 'Use it', '--id', 't', '--worktree');
  // Logs each failed listing, of which the loop makes one whenever it checks that the task still exists.
  const preload = `const fs = require('node:fs'), { readdirSync } = fs;
    fs.readdirSync = (...args) => {
      try { return readdirSync(...args); } catch (error) { fs.appendFileSync('${hosts.home}/errors', error.code + '\\n'); throw error; }
    };`;
  Object.assign(hosts.client.env, createPreloadOptions(hosts, preload).env);
  await hosts.client.startWorker('w', 'ls installed');
  await hosts.waitForFile(`${hosts.home}/setting-up`);
  await hosts.disconnect();
  await hosts.waitUntil(() => hosts.readHomeLines('errors').filter((code) => code === 'EIO').length >= 4);
  await hosts.reconnect();
  hosts.createHomeFile('set-up');
  await hosts.server.runExpectingSuccess('wait', 't');
  expect(hosts.readHomeLines('setting-up')).toEqual(['started']);
});

test('a git call that a reconnection fails neither blocks the task nor resets its branch', async () => {
  const hosts = await createTestHosts();
  const earlierWork =
    'git checkout -qb tmuxq/t; touch earlier; git add earlier; git commit -qm Earlier; git checkout -q main';
  await hosts.server.runShell(`${INIT_REPOSITORY_SCRIPT}; ${earlierWork}`, hosts.root);
  await hosts.server.runExpectingSuccess('add', 'Continue', '--id', 't', '--worktree');
  const git = `#!/bin/sh
    case "$*" in *rev-parse*refs/heads/tmuxq/t*) ! mkdir ~/failed 2>/dev/null || exit 128 ;; esac
    exec ${which.sync('git')} "$@"`;
  hosts.writeFiles({ [`${hosts.bin}/git`]: git });
  await hosts.client.startWorker('w', 'ls earlier');
  await hosts.server.runExpectingSuccess('wait', 't');
  expect(hosts.hasFile(`${hosts.home}/failed`)).toBe(true);
});

test('git queries that a reconnection fails do not return a task to its builder', async () => {
  const hosts = await createTestHosts();
  await hosts.server.runShell(INIT_REPOSITORY_SCRIPT, hosts.root);
  await hosts.server.runExpectingSuccess('add', 'Write', '--id', 't', '--worktree');
  const git = `#!/bin/sh
    [ ! -e ~/runs ] || case "$*" in
      *'symbolic-ref -q HEAD') ! mkdir ~/failed-ref 2>/dev/null || exit 128 ;;
      *rev-parse*'HEAD^{commit}') ! mkdir ~/failed-commit 2>/dev/null || exit 128 ;;
    esac
    exec ${which.sync('git')} "$@"`;
  hosts.writeFiles({ [`${hosts.bin}/git`]: git });
  await hosts.client.startWorker('w', 'echo work > result; echo "$ID" >> ~/runs');
  await hosts.waitUntil(() => hosts.hasFile('done/t.md') && hosts.readFile('done/t.md').includes('kind=committed'));
  expect([hosts.hasFile(`${hosts.home}/failed-commit`), hosts.readHomeLines('runs')]).toEqual([true, ['t']]);
});

test('a listing that a reconnection cuts short leaves no work off the branch', async () => {
  const hosts = await createTestHosts();
  await hosts.server.runShell(INIT_REPOSITORY_SCRIPT, hosts.root);
  await hosts.server.runExpectingSuccess('add', 'Write', '--id', 't', '--worktree');
  const git = `#!/bin/sh
    case "$*" in *'ls-files -z --others --exclude-standard'*) ! mkdir ~/skipped 2>/dev/null || exit 0 ;; esac
    exec ${which.sync('git')} "$@"`;
  hosts.writeFiles({ [`${hosts.bin}/git`]: git });
  await hosts.client.startWorker('w', 'echo work > result');
  await hosts.waitUntil(
    () => hosts.hasFile('done/t.md') && /kind=(committed|unchanged)/.test(hosts.readFile('done/t.md')),
  );
  expect(hosts.hasFile(`${hosts.home}/skipped`)).toBe(true);
  expect(await hosts.server.runShell('git show tmuxq/t:result', hosts.root)).toBe('work');
});

test('readTextFile throws if its file was open during a reconnection', async () => {
  const hosts = await createTestHosts({ files: { text: 'x' } });
  // Node's own UTF-8 form aborts the process when `close` fails.
  const source = `import { writeFileSync } from 'node:fs';
    import { readTextFile } from '${CHECKOUT}/src/system/files.ts';
    for (let count = 1; ; count++)
      try {
        readTextFile('text');
        if (count % 10 === 0) writeFileSync('${hosts.home}/connected', '');
      } catch ({ syscall }) { console.log('caught', syscall); }`;
  hosts.writeFiles({ [`${hosts.home}/text.mjs`]: source });
  const output = captureOutput(hosts.client.spawn([process.execPath, `${hosts.home}/text.mjs`]));
  while (!output.includes('caught close')) {
    fs.rmSync(`${hosts.home}/connected`, { force: true });
    await hosts.waitUntil(() => output.assertRunning() ?? hosts.hasFile(`${hosts.home}/connected`));
    await hosts.killConnection();
  }
});

test('edit keeps the text if the connection is lost while the file is replaced', async () => {
  const hosts = await createTestHosts();
  await hosts.server.runExpectingSuccess('add', 'Count', '--id', 't');
  // The state after the first of the two renames with which sshfs replaces an open file.
  const preload = `const fs = require('node:fs'), { renameSync } = fs;
    fs.renameSync = (from, to) => {
      if (!to.endsWith('/t.md')) return renameSync(from, to);
      fs.unlinkSync(to);
      throw Object.assign(new Error('EIO'), { code: 'EIO', syscall: 'rename' });
    };`;
  const { stderr } = await hosts.client.run('edit', 't', '--priority', 'high', createPreloadOptions(hosts, preload));
  expect(hosts.readFile(/rename (\S+) to/.exec(stderr)[1])).toMatch(/priority: high.*Count/s);
});

test('a lock that is released during an outage is free afterwards', async () => {
  const hosts = await createTestHosts();
  const source = `import { existsSync } from 'node:fs';
    import { findRoot } from '${CHECKOUT}/src/config/root.ts';
    import { withLock } from '${CHECKOUT}/src/system/lock.ts';
    import { waitUntil } from '${CHECKOUT}/src/system/polling.ts';
    const waitForFile = (name) => waitUntil(() => existsSync('${hosts.home}/' + name), { timeoutMs: 60_000 });
    const directory = findRoot() + '/active';
    await withLock(directory, 'name', () => console.log('acquired') ?? waitForFile('down')).catch(() => {});
    console.log('released');
    await waitForFile('up');
    await withLock(directory, 'name', async () => console.log('acquired again'), { timeoutMs: 10_000 });`;
  hosts.writeFiles({ [`${hosts.home}/lock.mjs`]: source });
  const holder = captureOutput(hosts.client.spawn([process.execPath, `${hosts.home}/lock.mjs`]));
  await hosts.waitUntil(() => holder.includes('acquired'));
  await hosts.disconnect();
  hosts.createHomeFile('down');
  await hosts.waitUntil(() => holder.includes('released'));
  await hosts.reconnect();
  hosts.createHomeFile('up');
  await hosts.waitUntil(() => holder.includes('acquired again'));
});

test('a lock on a read-only filesystem fails with the error of its write', async () => {
  const { client, home } = await createTestHosts();
  await client.runShell('mkdir ~/read-only; mount -t tmpfs -o ro none ~/read-only');
  const source = `import { withLock } from '${CHECKOUT}/src/system/lock.ts';
    await withLock('${home}/read-only', 'name', async () => {}).catch(({ code }) => console.log(code));`;
  expect((await client.spawn([process.execPath, '--input-type=module', '-e', source])).stdout).toBe('EROFS');
});
