import { basename } from 'node:path';
import { ADAPTERS, getAdapter, type ScreenReader } from '../adapters/index.ts';
import { parseAddress } from '../config/names.ts';
import type { QueueContext } from '../queue/context.ts';
import { getErrorMessage, TmuxqError } from '../system/errors.ts';
import { DISPATCHER_LEASE_DIRECTORY, isLeaseHeldBy } from '../system/lease.ts';
import { findForegroundProgram, listProcesses } from '../tmux/foreground.ts';
import { belongsToRoot, writePaneRecord } from '../tmux/ownership.ts';
import { createClearMetadataCommands, createSetMetadataCommands } from '../tmux/pane-metadata.ts';
import { capturePanes, listPanes } from '../tmux/panes.ts';
import { runTmux } from '../tmux/run.ts';
import { inspectTeam } from './inspect.ts';
import { readAgentRecord, writeAgentRecord } from './records.ts';
import { createServerRecord } from './server-record.ts';
import { recordTurnEvent } from './turn-store.ts';

/** Registers the pane `target` as an agent, for as long as its current foreground program stays in the foreground. */
export async function adoptPane(
  queue: QueueContext,
  target: string,
  requestedName: string,
  screenReader: ScreenReader,
): Promise<string> {
  const name = parseAddress(requestedName);
  validateScreenReader(screenReader);
  const pane = (await capturePanes([target]))[0]?.pane;
  if (!pane || pane.exitStatus)
    throw new TmuxqError('tmux-no-pane', `no live pane "${target}"`, `list them with: tmux list-panes -a`);
  if (pane.metadata && (!belongsToRoot(pane.metadata, queue.root) || pane.metadata.agent !== name)) {
    const owner = `${pane.metadata.agent ?? 'the dispatcher'} of ${pane.metadata.root}`;
    throw new TmuxqError(
      'not-permitted',
      `pane ${pane.id} is already ${owner}`,
      `release it there with: tmuxq down ${pane.metadata.agent ?? ''}`,
    );
  }
  if (pane.metadata && !pane.metadata.adopted && pane.metadata.root !== queue.root)
    throw new TmuxqError(
      'not-permitted',
      `${name} was started for ${pane.metadata.root}`,
      `restart it with: tmuxq up ${name}`,
    );
  const existingAgent = (await inspectTeam(queue)).find((agent) => agent.name === name && agent.pane?.id !== pane.id);
  if (existingAgent && existingAgent.state !== 'stopped' && existingAgent.state !== 'crashed') {
    throw new TmuxqError('id-in-use', `${name} is already running`, `pick another name, or run: tmuxq down ${name}`);
  }
  const program = findForegroundProgram(await listProcesses(), pane.pid);
  if (!program || (pane.id === process.env.TMUX_PANE && program.pid === process.pid)) {
    throw new TmuxqError(
      'not-permitted',
      `pane ${pane.id} shows a shell, which would run what is typed`,
      `start the agent in it first`,
    );
  }
  if (isLeaseHeldBy(queue.root, DISPATCHER_LEASE_DIRECTORY, program.pid))
    throw new TmuxqError(
      'not-permitted',
      `pane ${pane.id} runs the dispatcher`,
      `list the others with: tmux list-panes -a`,
    );
  const identity = { root: queue.root, agent: name, since: Date.now(), ...screenReader };
  // A pane that tmuxq started only changes its screen reader, and keeps its hooks and PATH.
  const isManaged = pane.metadata !== undefined && !pane.metadata.adopted;
  const adopted = isManaged ? undefined : { pid: program.pid };
  const metadata = {
    ...(isManaged && { ...pane.metadata, cli: undefined, ready: undefined, busy: undefined, fresh: undefined }),
    ...identity,
    adopted,
  };
  // First, since a dispatcher may nudge the pane as soon as it has its metadata.
  if (!isManaged) recordTurnEvent(queue.root, name, { type: 'reset' });
  await runTmux(
    ...(existingAgent?.pane ? createClearMetadataCommands(existingAgent.pane.id) : []),
    ...createSetMetadataCommands(pane.id, metadata),
  );
  writePaneRecord(metadata);
  if (isManaged) return pane.id;
  const { roles } = readAgentRecord(queue.root, name);
  writeAgentRecord(queue.root, name, {
    cli: screenReader.cli,
    roles,
    startedAt: identity.since,
    lifecycle: 'started',
    server: createServerRecord(queue.root, pane),
  });
  return pane.id;
}

function validateScreenReader(screenReader: ScreenReader): void {
  if ((screenReader.cli === undefined) === (screenReader.ready === undefined)) {
    throw new TmuxqError('usage', 'specify how to read the pane with one of --cli CLI and --ready REGEX');
  }
  if (screenReader.busy !== undefined && screenReader.ready === undefined)
    throw new TmuxqError('usage', '--busy needs --ready');
  try {
    getAdapter(screenReader);
  } catch (error) {
    throw error instanceof TmuxqError
      ? error
      : new TmuxqError(
          'usage',
          `${screenReader.busy === undefined ? '--ready' : '--ready or --busy'}: ${getErrorMessage(error)}`,
        );
  }
}

/** Returns an `adopt` command line for each unregistered pane that runs a supported CLI. */
export async function listAdoptionHints(): Promise<string[]> {
  const panes = (await listPanes()).filter((pane) => !pane.metadata && !pane.exitStatus);
  const processes = panes.length > 0 ? await listProcesses() : [];
  const countsByCli = new Map<string, number>();
  return panes.flatMap((pane) => {
    const words =
      findForegroundProgram(processes, pane.pid)
        ?.commandLine.split(' ')
        .filter((word) => word[0] !== '-') ?? [];
    const programs = words.slice(0, 2).map((word) => basename(word).replace(/\.(exe|[cm]?js)$/, ''));
    const cli = ADAPTERS.find(({ name }) => programs.includes(name))?.name;
    if (!cli) return [];
    countsByCli.set(cli, (countsByCli.get(cli) ?? 0) + 1);
    return `tmuxq adopt ${pane.id} ${cli}-${countsByCli.get(cli)} --cli ${cli}`;
  });
}
