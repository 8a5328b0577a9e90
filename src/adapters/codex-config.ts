/* Reads the user's Codex configuration, so that a launch can extend the values that its `-c` options replace. */

import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { parse as parseToml, type TomlTable } from 'smol-toml';
import { findCheckout, listAncestors } from '../config/root.ts';
import { ignoreNotFound } from '../system/errors.ts';
import { isInside } from '../system/files.ts';
import { type LaunchOptions, takeOption, toText } from './adapter.ts';

const SYSTEM_CONFIG = '/etc/codex/config.toml';
const DERIVED_PROFILE = 'tmuxq';

interface ConfigLayer {
  config: TomlTable;
  /** The base of relative paths in `config`. */
  directory: string;
  /** True for a file of a project that the user has not trusted, which Codex ignores. */
  isUntrusted?: boolean;
}

/** Returns the user's `developer_instructions`. A project's count too, since its trust dialog may be still to come. */
export function readUserInstructions(launch: LaunchOptions): string | undefined {
  return loadLayers(launch)
    .map(({ config }) => toText(config.developer_instructions))
    .findLast((text) => text !== undefined);
}

/**
 * Returns the `-c` settings that make `directories` as writable as the workspace. `--add-dir` is unsuitable: Codex
 * exits on it when it resumes, and under read-only permissions, which a project has until it is trusted.
 */
export function getWritableRootSettings(launch: LaunchOptions, directories: string[]): string[] {
  if (directories.length === 0) return [];
  const layers = loadLayers(launch).filter(({ isUntrusted }) => !isUntrusted);
  const userRoots = layers.map(getWritableRoots).findLast(Boolean) ?? [];
  const settings = [`sandbox_workspace_write.writable_roots=${JSON.stringify([...userRoots, ...directories])}`];
  const profile = getPermissionProfile(launch, layers);
  if (profile === undefined || profile === ':danger-full-access') return settings;
  // A permission profile ignores `writable_roots`, and a built-in one can only be extended under another name.
  const roots = directories.map((directory) => `${JSON.stringify(directory)}=true`).join(',');
  return [
    `permissions.${DERIVED_PROFILE}={extends=${JSON.stringify(profile)},workspace_roots={${roots}}}`,
    `default_permissions="${DERIVED_PROFILE}"`,
  ];
}

/** Returns the `default_permissions` in effect: undefined if `--sandbox` or a later `sandbox_mode` overrides it. */
function getPermissionProfile({ args }: LaunchOptions, layers: ConfigLayer[]): string | undefined {
  if (args.some((arg) => /^(-s|--sandbox\b|--approve-for-me$|--dangerously-bypass-approvals|--yolo$)/.test(arg)))
    return undefined;
  const layer = layers.findLast(({ config }) => config.default_permissions ?? config.sandbox_mode);
  return toText(layer?.config.default_permissions);
}

function getWritableRoots({ config, directory }: ConfigLayer): string[] | undefined {
  const roots = (config.sandbox_workspace_write as TomlTable | undefined)?.writable_roots;
  if (!Array.isArray(roots)) return undefined;
  return roots.map(String).map((root) => (root.startsWith('~') ? root : resolve(directory, root)));
}

/** Returns the layers in ascending precedence: system, user, profiles, project, then each `-c` option. */
function loadLayers({ env, args, cwd }: LaunchOptions): ConfigLayer[] {
  const home = env.CODEX_HOME ?? join(env.HOME ?? homedir(), '.codex');
  const profiles = takeOption(args, '-p', '--profile').values.map((name) => join(home, `${name}.config.toml`));
  const userLayers = [SYSTEM_CONFIG, join(home, 'config.toml'), ...profiles].map(readLayer);
  const projects = Object.assign({}, ...userLayers.map(({ config }) => config.projects));
  const directories = listProjectDirectories(cwd);
  const projectLayers = directories.map((directory) => ({
    ...readLayer(join(directory, '.codex', 'config.toml')),
    isUntrusted: (projects[directory] ?? projects[directories[0] ?? cwd])?.trust_level !== 'trusted',
  }));
  const overrides = takeOption(args, '-c', '--config').values.map(parseOverride);
  return [...userLayers, ...projectLayers, ...overrides.map((config) => ({ config, directory: cwd }))];
}

/** Returns the directories from the top of the git checkout down to `cwd`, or only `cwd` outside a checkout. */
function listProjectDirectories(cwd: string): string[] {
  const checkout = findCheckout(cwd) ?? cwd;
  return listAncestors(cwd)
    .filter((directory) => isInside(checkout, directory))
    .reverse();
}

function readLayer(path: string): ConfigLayer {
  return { config: parseToml(ignoreNotFound(() => readFileSync(path, 'utf8')) ?? ''), directory: dirname(path) };
}

/** Parses the `key=value` of a `-c` option. As in Codex, a value that is not TOML is a string. */
function parseOverride(setting: string): TomlTable {
  try {
    return parseToml(setting);
  } catch {
    const [key = '', ...value] = setting.split('=');
    return { [key.trim()]: value.join('=').trim() };
  }
}
