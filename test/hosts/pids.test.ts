// A pid that one host has stored means nothing on the other, where it is absent or belongs to another process.
import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { CHECKOUT, TMUXQ } from '../support/root.ts';
import { FAKE_PROMPT_AGENT } from '../support/team.ts';
import {
  captureOutput,
  createTestHosts,
  HOLDING_SCRIPT,
  type Host,
  INIT_REPOSITORY_SCRIPT,
  skewClock,
  type TestHosts,
} from './hosts.ts';

/** Leads a process group, and logs each signal that it can catch. */
const BYSTANDER_SCRIPT = `for name in HUP INT TERM CONT; do trap "echo $name >> ~/signals" $name; done
  echo ready; read -r _ <> ~/fifo`;

/** Gives each of `pids` to an unrelated process on `host`. Returns a check that none of them has got a signal. */
async function startBystanders(hosts: TestHosts, host: Host, pids: number[]) {
  await host.runShell('[ -p ~/fifo ] || mkfifo ~/fifo');
  for (const pid of pids) {
    const output = await host.spawnWithPid(pid, ['setsid', 'env', '--default-signal', 'sh', '-c', BYSTANDER_SCRIPT]);
    await hosts.waitUntil(() => output.includes('ready'));
  }
  return async () => {
    for (const pid of pids) expect(await host.runShell(`ps -o stat= -p ${pid}`)).toMatch(/^S/);
    expect(hosts.readHomeLines('signals')).toEqual([]);
  };
}

async function assertAbsent(host: Host, pids: number[]) {
  expect((await host.spawn(['ps', '-o', 'pid=', '-p', pids.join()])).stdout).toBe('');
}

/** Returns the pid of the loop and that of its command. */
async function waitForCommand(hosts: TestHosts, agent: string): Promise<number[]> {
  const readPids = () => ['running', 'command'].map((name) => hosts.readRecord(`active/${agent}/.${name}.json`).pid);
  await hosts.waitUntil(() => hosts.readHomeLines('runs').length > 0 && hosts.hasFile(`active/${agent}/.command.json`));
  await hosts.waitUntil(() => new Set(readPids()).size === 2);
  return readPids();
}

describe.each([
  ['server', 'client'],
  ['client', 'server'],
])('a pid of the %s, seen from the %s', (ownerName, observerName) => {
  async function createHosts(settings = {}) {
    const hosts = await createTestHosts(settings);
    return { hosts, owner: hosts[ownerName] as Host, observer: hosts[observerName] as Host };
  }

  test("a worker's lease holds, and interrupt, down and cancel signal no local process", async () => {
    const { hosts, owner, observer } = await createHosts();
    await observer.runExpectingSuccess('add', 'Hold', '--id', 't');
    const worker = await owner.startWorker('w', HOLDING_SCRIPT);
    const pids = await waitForCommand(hosts, 'w');
    await assertAbsent(observer, pids);
    expect(await observer.getAgent('w')).toMatchObject({ state: 'running' });
    const assertUndisturbed = await startBystanders(hosts, observer, pids.toReversed());
    expect(await observer.getAgent('w')).toMatchObject({ state: 'running' });

    expect(await observer.runExpectingSuccess('down')).toContain('left running');
    await observer.runExpectingSuccess('interrupt', 'w');
    await hosts.waitUntil(() => worker.includes('t was interrupted'));
    await observer.runExpectingSuccess('resume', 'w');
    await hosts.waitUntil(() => hosts.readHomeLines('runs').length === 2);
    await observer.runExpectingSuccess('cancel', 't', '--interrupt');
    await hosts.waitUntil(() => worker.read().match(/t was interrupted/g).length === 2);
    await assertUndisturbed();
  });

  test('a second loop with the name and the pid of the first waits until that lease has expired', async () => {
    const { hosts, owner, observer } = await createHosts();
    await owner.runExpectingSuccess('add', 'Hold', '--id', 't');
    const first = await owner.startWorker('w', HOLDING_SCRIPT);
    const [pid] = await waitForCommand(hosts, 'w');
    const command = [process.execPath, TMUXQ, 'work', '--agent', 'w', '--', 'hostname'];
    const second = await observer.spawnWithPid(pid, command);
    await hosts.waitUntil(() => second.includes('another process works as w'));
    expect(hosts.listTaskFiles()).toEqual(['active/w/t.md']);
    await owner.runShell(`kill -KILL ${pid}`);
    await first.exited;
    fs.utimesSync(hosts.resolvePath('active/w/.running.json'), 1, 1);
    await hosts.waitForFile('done/t.md');
    expect(await owner.runExpectingSuccess('show', 't', '--result')).toBe(observerName);
  });

  test('a worktree waits for the command of its previous holder, also for a claimer with the same pid', async () => {
    const { hosts, owner, observer } = await createHosts({ worktree: true });
    await hosts.server.runShell(INIT_REPOSITORY_SCRIPT, hosts.root);
    await owner.runExpectingSuccess('add', 'Hold', '--id', 't', '--to', 'a', '--worktree');
    await owner.startWorker('a', HOLDING_SCRIPT);
    const pids = await waitForCommand(hosts, 'a');
    // The suspended loop cannot stop its command. The test renews its lease, which a slow run could outlast.
    await owner.runShell(`kill -STOP ${pids[0]}`);
    const renewLease = () => fs.utimesSync(hosts.resolvePath('active/a/.running.json'), new Date(), new Date());
    await observer.runExpectingSuccess('requeue', 't', '--to', 'b');
    await assertAbsent(observer, pids);
    renewLease();
    expect((await observer.run('rescan', '--agent', 'b')).exitCode).toBe(1);
    const assertUndisturbed = await startBystanders(hosts, observer, [pids[1]]);
    renewLease();
    const rescan = await observer.spawnWithPid(pids[0], [process.execPath, TMUXQ, 'rescan', '--agent', 'b']);
    expect([(await rescan.exited).exitCode, hosts.listTaskFiles()]).toEqual([1, ['queue/b/t.md']]);
    await owner.runShell(`kill -CONT ${pids[0]}`);
    await hosts.waitUntil(async () => (await observer.run('rescan', '--agent', 'b')).exitCode === 0);
    await assertAbsent(owner, [pids[1]]);
    await assertUndisturbed();
  });

  test("a lock holds by its heartbeat, whatever the client's clock", async () => {
    const { hosts, owner, observer } = await createHosts();
    skewClock(hosts, hosts.client, -90_000);
    const source = `import { findRoot } from '${CHECKOUT}/src/config/root.ts';
      import { withLock } from '${CHECKOUT}/src/system/lock.ts';
      const hold = async () => { console.log('acquired'); if (process.argv[2]) await new Promise(() => {}); };
      await withLock(findRoot() + '/active', 'name', hold, { timeoutMs: 300 }).catch(({ code }) => console.log(code));`;
    hosts.writeFiles({ [`${hosts.home}/lock.mjs`]: source });
    const command = [process.execPath, `${hosts.home}/lock.mjs`];
    const holder = captureOutput(owner.spawn([...command, 'forever']));
    await hosts.waitUntil(() => holder.includes('acquired'));
    const path = hosts.resolvePath(fs.globSync('active/.lock-*', { cwd: hosts.root })[0]);
    const { pid } = hosts.readRecord(path);
    fs.utimesSync(path, 1, 1);
    await hosts.waitUntil(() => fs.statSync(path).mtimeMs > 1000);
    await assertAbsent(observer, [pid]);
    expect((await observer.spawn(command)).stdout).toBe('lock-timeout');
    const assertUndisturbed = await startBystanders(hosts, observer, [pid]);
    expect((await observer.spawn(command)).stdout).toBe('lock-timeout');
    await owner.runShell(`kill -KILL ${pid}`);
    await holder.exited;
    fs.utimesSync(path, 1, 1);
    expect((await observer.spawn(command)).stdout).toBe('acquired');
    await assertUndisturbed();
  });

  test('an edit lock holds, also after an edit with the same pid on the other host', async () => {
    const { hosts, owner, observer } = await createHosts();
    await owner.runExpectingSuccess('add', 'Edited', '--id', 't');
    await owner.runExpectingSuccess('add', 'Other', '--id', 'u', '--to', 'nobody');
    const editor = 'touch ~/editing; until [ -e ~/saved ]; do sleep 0.05; done; echo More >> "$1"';
    hosts.writeFiles({ [`${hosts.bin}/editor`]: `#!/bin/sh\n${editor}\n` });
    const editing = owner.runExpectingSuccess('edit', 't', { env: { EDITOR: 'editor' } });
    await hosts.waitForFile(`${hosts.home}/editing`);
    const { pid } = hosts.readRecord(fs.globSync('queue/.#*', { cwd: hosts.root })[0]);
    await assertAbsent(observer, [pid]);
    expect((await observer.run('rescan', '--agent', 'a')).exitCode).toBe(1);
    const otherEdit = await observer.spawnWithPid(pid, [process.execPath, TMUXQ, 'edit', 'u', '--priority', 'high']);
    expect((await otherEdit.exited).exitCode, otherEdit.read()).toBe(0);
    const assertUndisturbed = await startBystanders(hosts, observer, [pid]);
    expect((await observer.run('rescan', '--agent', 'a')).exitCode).toBe(1);
    hosts.createHomeFile('saved');
    await editing;
    expect(hosts.readFile(await observer.runExpectingSuccess('rescan', '--agent', 'a'))).toContain('More');
    await assertUndisturbed();
  });

  test('a pane agent and its dispatcher are not taken for crashed, started again or stopped', async () => {
    const { hosts, owner, observer } = await createHosts();
    hosts.writeFiles({ 'tmuxq.yaml': JSON.stringify({ agents: { a: FAKE_PROMPT_AGENT } }) });
    await owner.runExpectingSuccess('up', '-d');
    const record = hosts.readRecord('active/a/.agent.json');
    const [agentPid, dispatcherPid] = [hosts.readLaunch('a').pid, hosts.getDispatcherPid()];
    const assertRemote = async () => {
      const { agents, dispatcher, problems } = await observer.runJson('status');
      expect(agents).toMatchObject([{ state: 'unknown', detail: expect.stringContaining(`the host ${ownerName}`) }]);
      expect([dispatcher, problems.filter(({ kind }) => kind === 'crashed')]).toEqual([true, []]);
    };
    await assertAbsent(observer, [record.server.pid, agentPid, dispatcherPid]);
    await assertRemote();
    const assertUndisturbed = await startBystanders(hosts, observer, [record.server.pid, agentPid]);
    await assertRemote();

    // A program that has the dispatcher's pid here can be adopted.
    await observer.runShell('tmux -L adopted -f /dev/null new-session -d cat');
    const tmuxEnv = { TMUX: `${observer.env.TMUX_TMPDIR}/tmux-0/adopted,0,0` };
    const newWindow = `echo ${dispatcherPid - 2} > /proc/sys/kernel/ns_last_pid; tmux new-window -PF '#{pane_id} #{pane_pid}' cat -`;
    const [pane, panePid] = (await observer.spawn(['sh', '-c', newWindow], { env: tmuxEnv })).stdout.split(' ');
    expect(Number(panePid)).toBe(dispatcherPid);
    await observer.runExpectingSuccess('adopt', pane, 'b', '--ready', '^never$', { env: tmuxEnv });

    expect((await observer.run('up', '-d', 'a')).exitCode).not.toBe(0);
    expect(await observer.runExpectingSuccess('down', 'a')).toContain('left running');
    expect([hosts.readRecord('active/a/.agent.json'), hosts.readLaunch('a').pid]).toEqual([record, agentPid]);
    expect(await owner.getAgent('a')).toMatchObject({ state: 'ready' });
    await assertUndisturbed();
  });
});
