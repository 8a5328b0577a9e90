import { parseAddress } from '../config/names.ts';
import type { QueueContext } from '../queue/context.ts';
import { findTask } from '../queue/find.ts';
import type { HolderRequest } from '../queue/holder-actions.ts';
import type { OperatorRequest, OperatorResult } from '../queue/operator-actions.ts';
import { EXIT_STATUS, type ExitStatus, TmuxqError } from '../system/errors.ts';
import { printToStderr, readStdin } from '../terminal/stdio.ts';
import type { ParsedArguments } from './arguments.ts';

/** Returns the task name, the message and the acting agent from the command line. */
export function toOperatorRequest(parsed: ParsedArguments, needsMessage = false): OperatorRequest {
  return {
    task: parsed.positionals[0] ?? '',
    message: needsMessage ? requireMessage(parsed) : readMessage(parsed),
    agent: getActingAgent(parsed),
  };
}

/** As `toOperatorRequest`, but the acting agent is required. */
export function toHolderRequest(parsed: ParsedArguments, needsMessage = true): HolderRequest {
  const agent = requireAgent(parsed);
  return { ...toOperatorRequest(parsed, needsMessage), agent };
}

export function printTransition({ id, location }: OperatorResult): void {
  printToStderr(`${id} → ${location.directory}/`);
}

/**
 * Applies `action` to each named task, and prints its transition. An unknown name changes no task, and a task that
 * refuses does not stop the others. With `--interrupt`, also stops each previous holder's turn and releases that agent.
 */
export async function applyToNamedTasks(
  queue: QueueContext,
  parsed: ParsedArguments,
  action: (request: OperatorRequest) => OperatorResult,
): Promise<ExitStatus> {
  const request = toOperatorRequest(parsed);
  // A path is found again without a listing of queue/, unless its task has moved meanwhile.
  const pathsById = new Map(parsed.positionals.map((name) => findTask(queue, name)).map(({ id, path }) => [id, path]));
  const holders = new Set<string>();
  let status: ExitStatus = EXIT_STATUS.yes;
  for (const task of pathsById.values()) {
    try {
      const outcome = action({ ...request, task });
      printTransition(outcome);
      if (parsed.flags.interrupt && outcome.holder) holders.add(outcome.holder);
    } catch (error) {
      if (!(error instanceof TmuxqError)) throw error;
      printToStderr(`tmuxq: ${error.message}`);
      if (error.exitCode > status) status = error.exitCode;
    }
  }
  for (const holder of holders) await (await import('../agents/control.ts')).releaseAgent(queue, holder);
  return status;
}

/** Returns the agent or role that the command line names, or undefined for `--all`. */
export function getAddressOrAll({ name, positionals: [address], flags }: ParsedArguments): string | undefined {
  if ((address === undefined) !== !!flags.all)
    throw new TmuxqError('usage', `name an agent or a role, or give --all, as in: tmuxq ${name} --all`);
  return address;
}

export function readMessage({ values }: ParsedArguments): string | undefined {
  return values.message === '-' ? readStdin().toString() : values.message;
}

export function requireMessage(parsed: ParsedArguments): string {
  const message = readMessage(parsed);
  if (!message?.trim()) throw new TmuxqError('usage', `${parsed.name} needs a message`, `add: -m 'TEXT'`);
  return message;
}

export function getActingAgent({ values }: ParsedArguments): string | undefined {
  const [environmentAgent, optionAgent] = [process.env.TMUXQ_AGENT, values.agent].map((name) =>
    name ? parseAddress(name) : undefined,
  );
  if (environmentAgent && optionAgent && environmentAgent !== optionAgent)
    throw new TmuxqError(
      'usage',
      `this is the agent ${environmentAgent}, which cannot act as ${optionAgent}`,
      'omit --agent',
    );
  return environmentAgent ?? optionAgent;
}

export function requireAgent(parsed: ParsedArguments): string {
  const agent = getActingAgent(parsed);
  if (agent) return agent;
  const { name } = parsed;
  const userHint = name === 'reject' || name === 'handoff' ? '; a user sends a task back with: tmuxq requeue' : '';
  throw new TmuxqError(
    'usage',
    `${name} is for agents`,
    `specify one with --agent NAME, or set TMUXQ_AGENT${userHint}`,
  );
}
