/* Small JSON records below the root. Agents can write them, so callers never run what they read from one. */

import { renameSync, rmSync, writeFileSync } from 'node:fs';
import { isConnectionError } from './errors.ts';
import { ensureDirectory, lstatIfExists, readFileBytes } from './files.ts';

/** Returns an empty object if the file is missing or holds no JSON object. */
export function readJsonFile<T extends object>(path: string): Partial<T> {
  // Most records are absent, and a stat costs far less than a failed open.
  if (!lstatIfExists(path)) return {};
  try {
    const value: unknown = JSON.parse(readFileBytes(path).toString());
    return typeof value === 'object' && value !== null && !Array.isArray(value) ? value : {};
  } catch (error) {
    // A lease that cannot be read now is still held.
    if (isConnectionError(error)) throw error;
    return {};
  }
}

/** Replaces the file `name` atomically. `directory` is relative to `root`. */
export function writeJsonFile(root: string, directory: string, name: string, value: object): void {
  ensureDirectory(root, directory);
  const path = `${root}/${directory}/${name}`;
  const temporaryPath = `${path}.${Math.floor(Math.random() * 2 ** 32)}`;
  try {
    // Neither `wx` nor the rename follows a symlink, which an agent could point anywhere.
    writeFileSync(temporaryPath, JSON.stringify(value), { flag: 'wx' });
    renameSync(temporaryPath, path);
  } catch (error) {
    rmSync(temporaryPath, { force: true });
    throw error;
  }
}
