/* How the running team differs from the team file. A pane's metadata holds a hash of each launch setting. */

import { statSync } from 'node:fs';
import { crc32 } from 'node:zlib';
import { type AgentSpec, getTeamCommands, TEAM_FILE, type Team } from '../config/team.ts';
import { findAgentSpec, type QueueContext } from '../queue/context.ts';
import { ignoreNotFound } from '../system/errors.ts';
import { readTextFile } from '../system/files.ts';
import { MERGE_STEP } from '../task/merge-entries.ts';
import type { Pane } from '../tmux/pane.ts';
import type { PaneMetadata, SettingHashes } from '../tmux/pane-metadata.ts';

export interface Drift {
  /** The team file has no entry for the agent any more. */
  isRemoved?: boolean;
  cause: string;
}

export function hashAgentSettings(spec: AgentSpec, { setup, teardown }: Team): SettingHashes {
  const { cli, command, ready, busy, run, args, cwd, env, wrap, fresh, roles, handsTo, instructions: path } = spec;
  const instructions = path && ignoreNotFound(() => statSync(path).isFile() && readTextFile(path));
  return hashValues({
    cli,
    command,
    ready,
    busy,
    run,
    args,
    cwd,
    env,
    wrap,
    fresh,
    roles,
    hands_to: handsTo,
    instructions,
    ...(run && { setup, teardown }),
  });
}

/** The dispatcher follows the team file's other settings while it runs. */
export function hashDispatcherSettings(team: Team): SettingHashes {
  const merges = team.followUpSteps.includes(MERGE_STEP);
  return hashValues({
    ...getTeamCommands(team),
    then: merges && team.followUpSteps,
    target: merges && team.target,
    agents: team.autoRecover && team.agents,
  });
}

function hashValues(settings: Record<string, unknown>): SettingHashes {
  return Object.fromEntries(Object.entries(settings).map(([key, value]) => [key, crc32(JSON.stringify([value]))]));
}

/** Returns why the program in `pane`, an agent or the dispatcher, is out of date. An adopted one never is. */
export function findDrift(queue: QueueContext, pane: Pane | undefined): Drift | undefined {
  const metadata = pane?.metadata;
  if (!metadata || metadata.adopted) return undefined;
  // A team file that is missing, as on another branch, changes and removes nothing.
  const hasTeamFile = queue.teamChangedAt !== undefined;
  const spec = metadata.agent ? findAgentSpec(queue, metadata.agent) : undefined;
  if (hasTeamFile && metadata.agent && !spec && !metadata.spec)
    return { isRemoved: true, cause: `${TEAM_FILE} no longer names it` };
  if (metadata.root !== queue.root) return { cause: `the root moved from ${metadata.root}` };
  if (spec) return compareSettings(metadata, hashAgentSettings(spec, queue.team));
  return hasTeamFile && !metadata.agent ? compareSettings(metadata, hashDispatcherSettings(queue.team)) : undefined;
}

function compareSettings({ settings = {} }: PaneMetadata, expected: SettingHashes): Drift | undefined {
  const changedKeys = Object.keys(settings).filter((key) => settings[key] !== expected[key]);
  return changedKeys.length > 0 ? { cause: `${changedKeys.join(', ')} changed` } : undefined;
}
