/* Checks the team file, its CLIs, and the running agents and dispatcher. */

import which from 'which';
import { ADAPTERS } from '../../adapters/index.ts';
import type { Agent } from '../../agents/inspect.ts';
import { createAgentProgram } from '../../agents/program.ts';
import { findSmallPaneProblem } from '../../agents/state.ts';
import { TEAM_FILE } from '../../config/team.ts';
import type { QueueContext } from '../../queue/context.ts';
import type { SystemSnapshot } from '../../status/collect.ts';
import { lstatIfExists } from '../../system/files.ts';
import { runProgram } from '../../system/run-program.ts';
import { toTmuxqError } from '../../system/wrap-errors.ts';
import { createFailure, createPass, createWarning, type Finding } from './finding.ts';

const VERSION_TIMEOUT_MS = 20_000;

export function checkTeam({ root, team }: QueueContext): Finding[] {
  const addresses = team.agents.flatMap(({ name, roles }) => [name, ...roles]);
  const referencedAddresses = [
    team.default,
    team.supervisor,
    ...team.followUpSteps,
    ...team.agents.flatMap(({ handsTo }) => handsTo ?? []),
  ];
  const findings = [...new Set(referencedAddresses)].flatMap((name) =>
    name && !addresses.includes(name)
      ? createWarning('team', `no agent in it has the name or role ${name}`, `add one to ${TEAM_FILE}`)
      : [],
  );
  for (const spec of team.agents) {
    try {
      createAgentProgram(root, spec);
    } catch (error) {
      const { problem, hint = `check it in ${TEAM_FILE}` } = toTmuxqError(error);
      findings.push(createFailure('team', `${spec.name}: ${problem}`, hint));
    }
  }
  return findings.length > 0
    ? findings
    : [createPass('team', team.agents.map(({ name }) => name).join(', ') || 'no agents in a team file')];
}

export function checkClis({ team }: QueueContext): Promise<Finding[]> {
  const usedAdapters = ADAPTERS.filter(({ name }) =>
    team.agents.some(({ cli, wrap, command }) => cli === name && !wrap && !command),
  );
  return Promise.all(
    usedAdapters
      .filter(({ name }) => which.sync(name, { nothrow: true }))
      .map(async ({ name, testedVersion }) => {
        const { stdout, stderr } = await runProgram(name, ['--version'], { timeout: VERSION_TIMEOUT_MS });
        const version = /\d+\.\d+\.\d+/.exec(stdout + stderr)?.[0] ?? 'an unknown version';
        const fix = `if status calls its screen unknown, install ${testedVersion}`;
        return version === testedVersion
          ? createPass(name, version)
          : createWarning(name, `${version}, and the tests ran on ${testedVersion}`, fix);
      }),
  );
}

export function checkPane({ name, pane, adapter, turn, delivery, state, detail }: Agent): Finding[] {
  const restart = `tmuxq down ${name} && tmuxq up ${name}`;
  if (state === 'crashed' || state === 'unknown') return [createFailure(name, state, detail ?? restart)];
  if (!pane || pane.exitStatus) return [];
  const missingPath = pane.metadata?.tools?.find((path) => !lstatIfExists(path));
  if (missingPath)
    return [createFailure(name, `tmuxq in pane ${pane.id} needs ${missingPath}, which is gone`, restart)];
  const sizeProblem = adapter && findSmallPaneProblem(pane);
  if (sizeProblem) return [createWarning(name, sizeProblem.problem, sizeProblem.hint)];
  const hasHadTurn = turn.hasHistory || (delivery.taskId !== undefined && pane.inputToken !== '');
  if (!adapter?.hooks || pane.metadata?.adopted || turn.hasHooks || !hasHadTurn)
    return [createPass(name, `${state} in pane ${pane.id}`)];
  const cause = adapter.hooks.inactiveCause ?? 'they are switched off, or tmuxq is not on its PATH';
  return [
    createWarning(
      name,
      `its hooks have never fired, so tasks reach it by screen only; most likely ${cause}`,
      `${restart}, and allow the hooks`,
    ),
  ];
}

export function checkDispatcher({ hasDispatcher, dispatcherPane }: SystemSnapshot): Finding {
  const hasWatchdog = dispatcherPane?.metadata?.settings && !dispatcherPane.exitStatus;
  if (hasDispatcher)
    return createPass('dispatcher', `running, and ${hasWatchdog ? 'is' : 'is not'} restarted if it dies`);
  const fix = hasWatchdog
    ? `read the cause in pane ${dispatcherPane.id}, then: tmuxq up`
    : 'tmuxq up, or: tmuxq dispatch';
  return createWarning('dispatcher', 'not running, so idle agents get no nudge and nothing is reported', fix);
}
