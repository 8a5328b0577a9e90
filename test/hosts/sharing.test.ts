// Two hosts use one root while the mount is healthy.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { listVerdicts } from '../support/project.ts';
import {
  captureOutput,
  createPreloadOptions,
  createTestHosts,
  HOLDING_SCRIPT,
  INIT_REPOSITORY_SCRIPT,
  skewClock,
} from './hosts.ts';

test('work loops on both hosts run each task once, wherever it was added', async () => {
  const hosts = await createTestHosts();
  const { server, client } = hosts;
  const workers = { s1: server, s2: server, c1: client, c2: client };
  // Each loop's first command waits for those of the others, so that none is left without work.
  const script = `echo "$ID" >> ~/runs; touch ~/started-$TMUXQ_AGENT
    for name in ${Object.keys(workers).join(' ')}; do until [ -e ~/started-$name ]; do sleep 0.05; done; done
    echo "$(head -n 1) on $(hostname)"`;
  for (const [agent, host] of Object.entries(workers)) await host.startWorker(agent, script);
  const addTasks = async (host) => {
    const copiedIds = Array.from({ length: 40 }, (_, index) => `${host.name}-copied-${index}`);
    const addedIds = Array.from({ length: 10 }, (_, index) => `${host.name}-added-${index}`);
    await host.runShell(`for id in ${copiedIds.join(' ')}; do echo $id > queue/$id.md; done`, hosts.root);
    for (const id of addedIds) await host.runExpectingSuccess('add', id, '--id', id);
    return [...copiedIds, ...addedIds];
  };
  const ids = (await Promise.all([server, client].map(addTasks))).flat().sort();
  await client.runExpectingSuccess('wait', '--all');

  expect(hosts.readHomeLines('runs').sort()).toEqual(ids);
  expect(hosts.listTaskFiles()).toEqual(ids.map((id) => `done/${id}.md`).sort());
  const listed = await client.runJson('ls', 'done');
  expect(listed.map(({ result }) => result.split(' on ')[0]).sort()).toEqual(ids);
  expect(new Set(listed.map(({ result }) => result.split(' on ')[1]))).toEqual(new Set(['server', 'client']));
  expect(ids.filter((id) => listVerdicts(hosts.readFile(`done/${id}.md`)).length !== 1)).toEqual([]);
});

test('a task that the server runs while the client is about to claim it keeps its id', async () => {
  const hosts = await createTestHosts();
  const { server, client, home } = hosts;
  await server.runExpectingSuccess('add', 'Race', '--id', 't');
  // Holds the client after it has read and checked the queued file, at its first look into done/.
  const preload = `const fs = require('node:fs'), { lstatSync } = fs;
    fs.lstatSync = (path, options) => {
      if (path.endsWith('/done/t.md')) for (fs.writeFileSync('${home}/held', ''); !fs.existsSync('${home}/resume');)
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
      return lstatSync(path, options);
    };`;
  const rescan = client.run('rescan', '--agent', 'c', createPreloadOptions(hosts, preload));
  await hosts.waitForFile(`${home}/held`);
  await server.runExpectingSuccess('rescan', '--agent', 's');
  await server.runExpectingSuccess('done', 't', '--agent', 's');
  hosts.createHomeFile('resume');
  expect([(await rescan).exitCode, hosts.listTaskFiles()]).toEqual([1, ['done/t.md']]);
});

test('add on the client succeeds if the server claims the task before the link call has returned', async () => {
  const hosts = await createTestHosts();
  fs.mkdirSync(hosts.resolvePath('active/s'));
  // What sshfs reports when its lookup of the new link comes after the claim.
  const preload = `const fs = require('node:fs'), { linkSync } = fs;
    fs.linkSync = (from, to) => {
      linkSync(from, to);
      if (!to.endsWith('/t.md')) return;
      require('node:child_process').execSync('ssh -F ${hosts.sshConfig} server mv ' + to + ' ${hosts.root}/active/s/');
      fs.lstatSync(to);
    };`;
  await hosts.client.runExpectingSuccess('add', 'Race', '--id', 't', createPreloadOptions(hosts, preload));
  expect(hosts.listTaskFiles()).toEqual(['active/s/t.md']);
});

test('the client does not claim a file that the server is still writing', async () => {
  const hosts = await createTestHosts();
  // Each of the client's timers sees the file grow, as it would under a writer that never pauses for long.
  const preload = `const timers = require('node:timers/promises'), { setTimeout } = timers;
    timers.setTimeout = async (...args) => {
      require('node:child_process').execSync('ssh -F ${hosts.sshConfig} server "echo more >> ${hosts.root}/queue/t.md"');
      return setTimeout(...args);
    };`;
  // Dates the file just before each scan, so that the client's start-up time does not matter.
  const dateScript = `const fs = require('node:fs'), { readdirSync } = fs;
    fs.readdirSync = (...args) => {
      const date = new Date(Date.now() - 100);
      if (args[0].endsWith('/queue')) fs.utimesSync('${hosts.root}/queue/t.md', date, date);
      return readdirSync(...args);
    };`;
  hosts.writeFiles({ 'queue/t.md': 'The first part\n' });
  const options = createPreloadOptions(hosts, `${preload}\n${dateScript}`);
  const { exitCode, stderr } = await hosts.client.run('rescan', '--agent', 'c', options);
  expect([exitCode, hosts.listTaskFiles()], stderr).toEqual([1, ['queue/t.md']]);
});

test('ls, status and wait on the client follow the server', async () => {
  const hosts = await createTestHosts();
  const { server, client } = hosts;
  const listStates = async () => (await client.runJson('ls')).map(({ id, state }) => `${id} ${state}`);
  await server.runExpectingSuccess('add', 'Count', '--id', 't');
  expect(await listStates()).toEqual(['t queued']);
  await server.startWorker('s', HOLDING_SCRIPT);
  await hosts.waitUntil(() => hosts.readHomeLines('runs').length > 0);
  expect(await listStates()).toEqual(['t active']);
  expect(await client.getAgent('s')).toMatchObject({ state: 'running', task: 't' });
  expect((await client.run('wait', 't', '--timeout', '0.2')).exitCode).toBe(124);
  const waiting = client.runExpectingSuccess('wait', 't');
  hosts.createHomeFile('release-t');
  await waiting;
  expect(await client.runExpectingSuccess('show', 't', '--result')).toBe('did Count');
});

test('wait --all on the client reports a task that arrived and failed between two of its scans', async () => {
  const hosts = await createTestHosts();
  hosts.writeFiles({ 'active/s/held.md': 'Held\n' });
  const waiting = hosts.client.run('wait', '--all');
  await hosts.waitUntil(() => hosts.isWatching(hosts.client, 'wait'));
  hosts.writeFiles({ 'done/failed/quick.md': 'Quick\n' });
  await hosts.server.runExpectingSuccess('done', 'held', '--agent', 's');
  expect(await waiting).toMatchObject({ exitCode: 1, stderr: expect.stringContaining('quick is failed') });
});

test('events on a client whose clock is fast has the end of a task', async () => {
  const hosts = await createTestHosts();
  skewClock(hosts, hosts.client, 90_000);
  const output = captureOutput(hosts.client.run('events'));
  // Only a task that arrives after the first snapshot has an event.
  let probeCount = 0;
  await hosts.waitUntil(async () => {
    await hosts.server.runExpectingSuccess('add', 'Probe', '--id', `probe${probeCount++}`);
    return output.includes('"queued"');
  });
  await hosts.server.runExpectingSuccess('cancel', 'probe0');
  await hosts.waitUntil(() => output.includes('"event":"canceled","task":"probe0"'));
});

test('edit on the client keeps the task', async () => {
  const hosts = await createTestHosts();
  await hosts.server.runExpectingSuccess('add', 'Count', '--id', 't');
  await hosts.client.runExpectingSuccess('edit', 't', '--priority', 'high');
  expect(await hosts.server.runJson('ls')).toMatchObject([{ id: 't', title: 'Count', priority: 'high' }]);
});

test('edit on the client leaves no copy of a task that the server claims meanwhile', async () => {
  const hosts = await createTestHosts();
  await hosts.server.runExpectingSuccess('add', 'Count', '--id', 't');
  fs.mkdirSync(hosts.resolvePath('active/s'));
  const preload = `const fs = require('node:fs'), { renameSync } = fs;
    fs.renameSync = (from, to) => {
      if (to.endsWith('/t.md'))
        require('node:child_process').execSync('ssh -F ${hosts.sshConfig} server mv ' + to + ' ${hosts.root}/active/s/');
      renameSync(from, to);
    };`;
  const options = createPreloadOptions(hosts, preload);
  const { exitCode, stderr } = await hosts.client.run('edit', 't', '--priority', 'high', options);
  expect([exitCode, hosts.listTaskFiles()], stderr).toEqual([1, ['active/s/t.md']]);
});

test.each(['reconnect', 'dir_cache=no', 'attr_timeout=0'])('a mount with only %s is refused', async (option) => {
  // A longer timeout than the default second, which a loaded machine could outlast between two calls.
  const hosts = await createTestHosts({ mountOptions: ['attr_timeout=60', option] });
  const hint = '-o dir_cache=no,attr_timeout=0';
  expect(await hosts.client.run('wait', '--all')).toMatchObject({ exitCode: 2, stderr: expect.stringContaining(hint) });
  expect((await hosts.client.run('doctor')).stdout).toContain(hint);
  await hosts.waitUntil(() => fs.readdirSync(hosts.resolvePath('active')).length === 0);
});

test('an agent behind ssh runs its verbs and hooks on the client', async () => {
  const hosts = await createTestHosts();
  const { server, client } = hosts;
  const agents = { far: { cli: 'claude', wrap: ['ssh', '-F', hosts.sshConfig, '-t', 'client'] } };
  hosts.writeFiles({ 'tmuxq.yaml': JSON.stringify({ agents }) });
  await server.runExpectingSuccess('up', '-d');
  await server.runExpectingSuccess('add', 'HOLD one', '--id', 'one');
  await hosts.waitUntil(() => hosts.readSubmittedLines('far').length > 0);
  await client.runExpectingSuccess('add', 'two', '--id', 'two');
  hosts.setFlag('far', 'release');
  await server.runExpectingSuccess('wait', 'one', 'two');
  expect(await server.runExpectingSuccess('show', 'two', '--result')).toBe('did two');
  // The dispatcher typed the first task, and the hook on the client delivered the second.
  expect([hosts.readSubmittedLines('far'), hosts.readContinuations('far')]).toEqual([
    [expect.stringContaining('one.md')],
    [expect.stringContaining('two.md')],
  ]);
  const { pid, SSH_CONNECTION, cwd } = hosts.readLaunch('far');
  expect([SSH_CONNECTION.split(' ')[2], cwd]).toEqual(['10.0.0.2', hosts.root]);
  expect(await server.getAgent('far')).toMatchObject({ conversation: `conversation-${pid}` });
  await server.runExpectingSuccess('down');
  await hosts.waitUntil(async () => (await client.spawn(['ps', '-p', String(pid)])).exitCode === 1);
});

test.each([
  ['client', 'server'],
  ['server', 'client'],
])('a worktree task is built on the %s, reviewed on the %s and merged', async (builder, reviewer) => {
  // The client takes what the server's `setup` wrote in its last second for work.
  const setup = 'touch installed; [ $(hostname) = client ] || sleep 1';
  const hosts = await createTestHosts({ target: 'main', setup });
  await hosts.server.runShell(INIT_REPOSITORY_SCRIPT, hosts.root);
  await hosts.server.runExpectingSuccess(
    'add',
    'Write it',
    '--id',
    't',
    '--to',
    'build',
    '--then',
    'review',
    '--worktree',
  );
  const outputs = [
    await hosts[builder].startWorker('build', 'test -e installed; hostname > built.txt'),
    await hosts[reviewer].startWorker('review', 'git show HEAD:built.txt'),
  ];
  const waited = await hosts.client.run('wait', 't');
  expect(waited.exitCode, waited.stderr + outputs.map(({ read }) => read())).toBe(0);
  await hosts.waitUntil(() => !hosts.hasFile('.worktrees/t') || hosts.readFile('done/t.md').includes('kind=kept'));
  await hosts.client.runExpectingSuccess('merge', 't');
  expect(await hosts.server.runShell('git show main:built.txt; git status --short', hosts.root)).toBe(builder);
  expect([hosts.hasFile('installed'), hosts.hasFile('.worktrees/t')], hosts.readFile('done/t.md')).toEqual([
    false,
    false,
  ]);
});

test.each([-90_000, 90_000])('with a clock that is off by %i ms, leases hold and cancel works', async (offsetMs) => {
  const hosts = await createTestHosts();
  const { server, client } = hosts;
  skewClock(hosts, client, offsetMs);
  const pairs = [
    { agent: 's', host: server, other: client },
    { agent: 'c', host: client, other: server },
  ];
  const outputs = await Promise.all(pairs.map(({ agent, host }) => host.startWorker(agent, HOLDING_SCRIPT)));
  for (const { agent, other } of pairs) await other.runExpectingSuccess('add', 'Hold', '--id', agent, '--to', agent);
  await hosts.waitUntil(() => hosts.readHomeLines('runs').length === 2);
  for (const [index, { agent, other }] of pairs.entries()) {
    const leasePath = hosts.resolvePath(`active/${agent}/.running.json`);
    fs.utimesSync(leasePath, 1, 1);
    await hosts.waitUntil(() => fs.statSync(leasePath).mtimeMs > 1000);
    expect(await other.getAgent(agent)).toMatchObject({ state: 'running' });
    await other.runExpectingSuccess('cancel', agent, '--interrupt');
    await hosts.waitUntil(() => outputs[index].includes(`${agent} was interrupted`));
  }
  expect((await client.run('doctor')).stdout).toMatch(/clock .* differ by (8[7-9]|9[0-3]) s/);
});
