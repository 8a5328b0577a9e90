// Two hosts, each with its own network, PID, mount and UTS namespaces, joined by a veth pair. Both run sshd. The root
// is a local directory on `server`, and `client` mounts it at the same path with sshfs.
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';
import { listCodeBlocks } from '../support/manual.ts';
import { TMUXQ } from '../support/root.ts';
import { createTestTeam, type TestTeam } from '../support/team.ts';

const ADDRESSES = { server: '10.0.0.1', client: '10.0.0.2' };
/** Each host allocates pids from a range of its own, so that a pid of one is absent on the other. */
const FIRST_PIDS = { server: 1000, client: 15_000 };
/** The options in the manual's `sshfs` command. */
export const MOUNT_OPTIONS = listCodeBlocks('docs/hosts.md', 'console')
  .find((block) => block.includes('$ sshfs'))
  .matchAll(/-o (\S+)/g)
  .flatMap(([, options]) => options.split(','))
  .toArray();

export type Host = Awaited<ReturnType<typeof startHost>>;
export type TestHosts = Awaited<ReturnType<typeof createTestHosts>>;

async function startHost(fixture: TestTeam, name: keyof typeof ADDRESSES) {
  // Each host has its own tmux sockets, at the same path. `wait` makes the shell reap orphans, as an init does.
  const initScript = `hostname ${name}; mount -t tmpfs none "$TMUX_TMPDIR"; ip link set lo up
    echo ${FIRST_PIDS[name]} > /proc/sys/kernel/ns_last_pid; sleep infinity & echo started; wait`;
  const namespaces = ['--net', '--pid', '--mount-proc', '--uts', '--fork', '--kill-child'];
  const tmuxEnv = { TMUX_TMPDIR: join(fixture.directory, 'sockets') };
  fs.mkdirSync(tmuxEnv.TMUX_TMPDIR, { recursive: true });
  const unshare = fixture.spawn('unshare', [...namespaces, 'sh', '-ec', initScript], { cwd: '/', env: tmuxEnv });
  const initOutput = captureOutput(unshare);
  await fixture.waitUntil(() => initOutput.includes('started'));
  const initPid = Number(fs.readFileSync(`/proc/${unshare.pid}/task/${unshare.pid}/children`, 'utf8'));
  // The init of a PID namespace exits only after all of its other processes.
  onTestFinished(async () => {
    process.kill(initPid, 'SIGKILL');
    await unshare;
  });
  const env: Record<string, string> = { ...tmuxEnv };

  /** Starts any program on this host, in `cwd` or else the root. Awaiting it never throws. */
  function spawn(command: string[], { cwd = fixture.root, ...options } = {}) {
    const enterArgs = ['--target', String(initPid), '--net', '--pid', '--mount', '--uts', 'env', '-C', cwd];
    return fixture.spawn('nsenter', [...enterArgs, ...command], { ...options, env: { ...env, ...options.env } });
  }

  async function requireSuccess(child): Promise<string> {
    const { exitCode, message, stdout } = await child;
    if (exitCode !== 0) throw new Error(`on ${name}: ${message}`);
    return stdout;
  }

  /** Runs tmuxq. A trailing object holds execa's options. */
  function run(...args) {
    const options = typeof args.at(-1) === 'object' ? args.pop() : {};
    return spawn([process.execPath, TMUXQ, ...args], options);
  }

  const runShell = (script: string, cwd = '/') => requireSuccess(spawn(['sh', '-ec', script], { cwd }));
  const runJson = async (...args) => JSON.parse(await requireSuccess(run(...args, '--json')));

  /** Starts `command` with the given pid. Nothing else on this host may create a process meanwhile. */
  async function spawnWithPid(pid: number, command: string[]) {
    const script = `echo ${pid - 1} > /proc/sys/kernel/ns_last_pid; "$@" & echo "pid $!."; wait $!`;
    const output = captureOutput(spawn(['sh', '-ec', script, 'sh', ...command]));
    const [, actualPid] = await fixture.waitUntil(() => /pid (\d+)\./.exec(output.read()));
    if (Number(actualPid) !== pid) throw new Error(`on ${name}: expected pid ${pid}, got ${actualPid}`);
    return output;
  }

  return {
    ...{ name, initPid, env, spawn, run, runShell, runJson, spawnWithPid },
    runExpectingSuccess: (...args) => requireSuccess(run(...args)),
    getAgent: async (agent: string) => (await runJson('status')).agents.find((each) => each.name === agent),
    /** Starts a `work` loop that runs `script` with $ID set, and returns its output once it holds its lease. */
    async startWorker(agent: string, script: string) {
      const command = [process.execPath, TMUXQ, 'work', '--agent', agent, '--', 'sh', '-ec', `ID=$TMUXQ_ID; ${script}`];
      // Under a shell, since nsenter suspends itself along with a child that gets SIGSTOP.
      const output = captureOutput(spawn(['sh', '-c', '"$@"; exit', 'sh', ...command]));
      await fixture.waitUntil(() => fixture.hasFile(`active/${agent}/.agent.json`) || output.assertRunning());
      return output;
    },
  };
}

/** Collects what `child` has written to stdout and stderr so far. */
export function captureOutput(child) {
  let text = '';
  let hasExited = false;
  for (const stream of [child.stdout, child.stderr])
    stream.on('data', (chunk) => {
      text += chunk;
    });
  const exited = child.finally(() => {
    hasExited = true;
  });
  const assertRunning = () => {
    if (hasExited) throw new Error(`the process has exited: ${text}`);
  };
  return {
    exited,
    assertRunning,
    read: () => text,
    /** Throws if the process has exited without writing `expected`. */
    includes: (expected: string) => text.includes(expected) || assertRunning(),
  };
}

async function startSshd(fixture: TestTeam, hosts: Host[]) {
  const { directory } = fixture;
  for (const key of ['host', 'user'])
    await fixture.spawn('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', `${directory}/${key}-key`]);
  const { PATH, HOME, LANG } = fixture.env;
  fixture.writeFiles({
    [`${directory}/known_hosts`]: `* ${fixture.readFile(`${directory}/host-key.pub`)}`,
    [`${directory}/sshd_config`]: `HostKey ${directory}/host-key
AuthorizedKeysFile ${directory}/user-key.pub
AuthenticationMethods publickey
KexAlgorithms curve25519-sha256
PidFile none
StrictModes no
Subsystem sftp internal-sftp
SetEnv PATH=${PATH} HOME=${HOME} LANG=${LANG}
`,
    [`${directory}/ssh_config`]: `IdentityFile ${directory}/user-key
IdentitiesOnly yes
IdentityAgent none
UserKnownHostsFile ${directory}/known_hosts
GlobalKnownHostsFile /dev/null
BatchMode yes
${hosts.map(({ name }) => `Host ${name}\nHostName ${ADDRESSES[name]}`).join('\n')}
`,
  });
  for (const host of hosts) {
    const output = captureOutput(host.spawn(['/usr/sbin/sshd', '-De', '-f', `${directory}/sshd_config`]));
    await fixture.waitUntil(() => output.includes('Server listening'));
  }
}

/**
 * `settings` are the team file's. The mount point is the root's parent, or with `mountsRoot` the root itself. The home
 * directory is outside the mount and visible on both hosts, so that a test can observe a host that is cut off.
 */
export async function createTestHosts({ mountOptions = MOUNT_OPTIONS, mountsRoot = false, ...settings } = {}) {
  if (!process.env.TEST_PARENT_DIRECTORY) throw new Error('run these tests with: npm run test:hosts');
  const fixture = createTestTeam({}, { ...settings, name: 'shared/project' });
  fixture.writeFiles({ [`${fixture.home}/.gitconfig`]: '[user]\nname = Pat\nemail = pat@example.com\n' });
  const [server, client] = await Promise.all([startHost(fixture, 'server'), startHost(fixture, 'client')]);
  const link = `link add eth0 netns ${server.initPid} type veth peer name eth0 netns ${client.initPid}`;
  await fixture.spawn('ip', link.split(' '));
  for (const { name, runShell } of [server, client])
    await runShell(`ip address add ${ADDRESSES[name]}/24 dev eth0; ip link set eth0 up`);
  await startSshd(fixture, [server, client]);

  const sshConfig = `${fixture.directory}/ssh_config`;
  const mountPoint = mountsRoot ? fixture.root : dirname(fixture.root);
  // Without the mount, the client has an empty directory there.
  await client.runShell(`mount -t tmpfs none ${mountPoint}`);
  const mount = async () => {
    const options = mountOptions.flatMap((option) => ['-o', option]);
    const command = ['sshfs', '-f', '-F', sshConfig, ...options, `server:${mountPoint}`, mountPoint];
    const output = captureOutput(client.spawn(command, { cwd: '/' }));
    const isMounted = () => fs.readFileSync(`/proc/${client.initPid}/mountinfo`, 'utf8').includes('fuse.sshfs');
    await fixture.waitUntil(() => isMounted() || output.assertRunning());
  };
  await mount();
  const findClientPid = async (program: string) => (await client.runShell(`ps -o pid= -C ${program}`)).trim();
  /** Kills the ssh of sshfs, which fails the calls in flight. The next call connects again. */
  const killConnection = async () => client.runShell(`kill -KILL ${await findClientPid('ssh')}`);

  return {
    ...fixture,
    ...{ server, client, sshConfig, mount, findClientPid, killConnection },
    /** Calls on the mount then block, until ssh's keepalive ends the connection. */
    setLink: (state: 'up' | 'down') => server.runShell(`ip link set eth0 ${state}`),
    /** Kills the connection, and has each new connection fail at once, until `reconnect`. */
    async disconnect() {
      await client.runShell('ip rule add dport 22 unreachable');
      await killConnection();
    },
    reconnect: () => client.runShell('ip rule delete dport 22 unreachable'),
    /** Returns whether the tmuxq `command` on `host` has made its first scan, after which it starts a watcher. */
    async isWatching(host: Host, command: string) {
      const processes = await host.runShell('ps -e -o pid=,args=');
      const pid = new RegExp(`^ *(\\d+) .*/tmuxq ${command}`, 'm').exec(processes)?.[1];
      return pid && (await host.spawn(['sh', '-c', `grep -q '^inotify wd' /proc/${pid}/fdinfo/*`])).exitCode === 0;
    },
    /** Kills sshfs, which leaves a mount on which each call fails with ENOTCONN. */
    killSshfs: async () => client.runShell(`kill -KILL ${await findClientPid('sshfs')}`),
    unmount: () => client.runShell(`umount --lazy --no-canonicalize ${mountPoint}`),
    /** Returns the lines of a file in the home directory. */
    readHomeLines: (name: string) =>
      fixture.hasFile(`${fixture.home}/${name}`) ? fixture.readFile(`${fixture.home}/${name}`).trim().split('\n') : [],
    createHomeFile: (name: string) => fixture.writeFiles({ [`${fixture.home}/${name}`]: '' }),
    readRecord: (path: string) => JSON.parse(fixture.readFile(path)),
  };
}

/** Shifts the clock of each Node process that `host` starts from now on. The times of files keep the real clock. */
export function skewClock(hosts: TestHosts, host: Host, offsetMs: number) {
  const path = `${hosts.home}/${host.name}-clock.cjs`;
  const source = `const RealDate = Date;
    globalThis.Date = class extends RealDate {
      constructor(...args) { super(...(args.length > 0 ? args : [Date.now()])); }
      static now() { return RealDate.now() + ${offsetMs}; }
    };`;
  hosts.writeFiles({ [path]: source });
  host.env.NODE_OPTIONS = `--require ${path}`;
}

/** A command that logs its start in ~/runs, runs until ~/release-$ID exists, and only then reads its task's text. */
export const HOLDING_SCRIPT = `echo "$ID" >> ~/runs; until [ -e ~/release-"$ID" ]; do sleep 0.05; done
  echo "did $(grep -vE '^(---|[a-z]+: .*|)$' | head -n 1)"; echo "$ID" >> ~/finished`;

export const INIT_REPOSITORY_SCRIPT = `git init -qb main; printf '%s\\n' /queue /active /done /.worktrees > .gitignore
  git add -A; git commit -qm Start`;

/** Returns the options of a command that first runs `source`, which makes a race happen at a chosen call. */
export function createPreloadOptions(hosts: TestHosts, source: string) {
  hosts.writeFiles({ [`${hosts.home}/preload.cjs`]: source });
  return { env: { NODE_OPTIONS: `--require ${hosts.home}/preload.cjs` } };
}
