/* Recognises a root that this host mounts with sshfs, and measures the mount's caching and the server's clock. */

import {
  appendFileSync,
  linkSync,
  lstatSync,
  readdirSync,
  readFileSync,
  type Stats,
  unlinkSync,
  writeFileSync,
} from 'node:fs';
import { hasErrorCode, ignoreSystemError, TmuxqError } from './errors.ts';

/** SFTP carries whole seconds, and no ctime: sshfs reports the mtime in its place. */
export const SSHFS_TIME_RESOLUTION_MS = 1000;
const CLOCK_OFFSET_TTL_MS = 10_000;
/** A measurement that took longer spanned a network outage, and is discarded. */
const MAX_MEASUREMENT_MS = 5000;

interface SshfsRoot {
  root: string;
  /** The server's clock minus this host's. */
  clockOffsetMs: number;
  measuredAt: number;
}

/** The roots that were on sshfs when this process opened them. Global, since each bundle has a copy of this module. */
const SSHFS_ROOTS = Symbol.for('tmuxq.sshfsRoots');
const globals = globalThis as { [SSHFS_ROOTS]?: Map<string, SshfsRoot> };

export function hasWholeSecondTimes({ ctimeMs }: Stats): boolean {
  return ctimeMs % SSHFS_TIME_RESOLUTION_MS === 0;
}

/** Records `root` if it is on sshfs. Throws if the mount caches, since it would show other hosts' changes late. */
export function registerSshfsRoot(root: string): void {
  if (globals[SSHFS_ROOTS]?.has(root) || readFilesystemType(root) !== 'fuse.sshfs') return;
  const mount = { root, clockOffsetMs: 0, measuredAt: 0 };
  probeMount(mount);
  globals[SSHFS_ROOTS] ??= new Map();
  globals[SSHFS_ROOTS].set(root, mount);
}

/** Returns whether `path` is in a root that `registerSshfsRoot` has recorded. */
export function isOnSshfs(path: string): boolean {
  return findSshfsRoot(path) !== undefined;
}

/** Returns what to add to this host's clock for that of the filesystem at `path`. It is 0 except on sshfs. */
export function getClockOffsetMs(path: string): number {
  const mount = findSshfsRoot(path);
  if (mount && Math.abs(Date.now() - mount.measuredAt) > CLOCK_OFFSET_TTL_MS) probeMount(mount);
  return mount?.clockOffsetMs ?? 0;
}

/** Throws ENOTCONN if `path` was on sshfs and is now unmounted, when each of its files would seem to be deleted. */
export function assertMounted(path: string): void {
  const root = findSshfsRoot(path)?.root;
  if (root && readFilesystemType(root) !== 'fuse.sshfs')
    throw Object.assign(new Error(`ENOTCONN: ${root} is no longer mounted`), { code: 'ENOTCONN', syscall: 'stat' });
}

function findSshfsRoot(path: string): SshfsRoot | undefined {
  for (const [root, mount] of globals[SSHFS_ROOTS] ?? [])
    if (path === root || path.startsWith(`${root}/`)) return mount;
  return undefined;
}

/** Reads the mount table, which needs no connection. Linux only. */
function readFilesystemType(path: string): string | undefined {
  let table = '';
  ignoreSystemError(() => (table = readFileSync('/proc/self/mountinfo', 'utf8')));
  const mounts = [...table.matchAll(/^(?:\S+ ){4}(\S+) .*? - (\S+)/gm)].map(([, escaped = '', type]) => ({
    directory: escaped.replace(/\\(\d{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8))),
    type,
  }));
  // Of the mounts at one directory, the last is on top.
  return mounts
    .filter(({ directory }) => directory === '/' || `${path}/`.startsWith(`${directory}/`))
    .sort((a, b) => a.directory.length - b.directory.length)
    .at(-1)?.type;
}

/**
 * The mount table does not list the cache options. sshfs treats two hard links as two files, so a write through one link
 * tests whether the other shows a change that this host has not made to it.
 */
function probeMount(mount: SshfsRoot): void {
  const path = `${mount.root}/active/.probe-${Math.floor(Math.random() * 2 ** 48)}`;
  const linkPath = `${path}-link`;
  const startedAt = Date.now();
  try {
    writeFileSync(path, '', { flag: 'wx' });
    const { mtimeMs } = lstatSync(path);
    if (Date.now() - startedAt < MAX_MEASUREMENT_MS)
      mount.clockOffsetMs = mtimeMs + SSHFS_TIME_RESOLUTION_MS / 2 - (startedAt + Date.now()) / 2;
    linkSync(path, linkPath);
    lstatSync(linkPath);
    appendFileSync(path, '\n');
    if (lstatSync(linkPath).size === 0)
      throw new TmuxqError(
        'invalid-root',
        `${mount.root} is on an sshfs mount with caches, which hide the changes of other hosts`,
        'mount it with: -o dir_cache=no,attr_timeout=0',
      );
  } catch (error) {
    // A mount that cannot be written, or has no hard links, stays untested. `add` does not work on either.
    if (!hasErrorCode(error, 'EROFS', 'EACCES', 'EPERM', 'ENOENT', 'ENOSYS')) throw error;
  } finally {
    for (const each of [path, linkPath]) ignoreSystemError(() => unlinkSync(each));
    ignoreSystemError(() => removeHiddenProbes(`${mount.root}/active`));
  }
  mount.measuredAt = startedAt;
}

/** FUSE renames a file whose close it has not yet handled instead of deleting it, and can then forget it. A probe has at most one byte. */
function removeHiddenProbes(directory: string): void {
  const paths = readdirSync(directory).flatMap((name) =>
    name.startsWith('.fuse_hidden') ? `${directory}/${name}` : [],
  );
  for (const path of paths) if (lstatSync(path).size <= 1) unlinkSync(path);
}
