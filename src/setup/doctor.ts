import { findRoot } from '../config/root.ts';
import { TEAM_FILE } from '../config/team.ts';
import { loadQueue, type QueueContext } from '../queue/context.ts';
import { scanQueue } from '../queue/scan.ts';
import { includeNone } from '../queue/scopes.ts';
import { createSnapshotCollector } from '../status/collect.ts';
import { findOutdatedPrograms } from '../status/notices.ts';
import { toTmuxqError } from '../system/wrap-errors.ts';
import { createFailure, createPass, createWarning, type Finding } from './checks/finding.ts';
import { checkIgnored, checkMerging, checkRoot, checkWorktrees } from './checks/project.ts';
import { checkClis, checkDispatcher, checkPane, checkTeam } from './checks/team.ts';
import { checkServer, checkTmux } from './checks/tmux.ts';

export async function runDiagnostics(givenRoot?: string): Promise<Finding[]> {
  const tmux = await checkTmux();
  const findings = [tmux, createPass('node', `${process.versions.node} at ${process.execPath}`)];
  let root: string | undefined;
  let queue: QueueContext;
  try {
    root = findRoot(givenRoot);
    findings.push(checkRoot(root), await checkIgnored(root));
    queue = loadQueue(root);
  } catch (error) {
    const { problem, hint = '' } = toTmuxqError(error);
    return [...findings, createFailure(root ? 'team' : 'root', problem, root ? `edit ${TEAM_FILE}` : hint)];
  }
  findings.push(
    ...checkTeam(queue),
    ...(await checkClis(queue)),
    ...(await checkWorktrees(queue)),
    ...(await checkMerging(queue)),
  );
  if (tmux.level === 'fail') return findings;
  // No check reads a queued task.
  const system = await createSnapshotCollector(queue, () => scanQueue(queue, includeNone))();
  const drift = findOutdatedPrograms(queue, system).map(({ problem, hint }) => createWarning('team', problem, hint));
  return [
    ...findings,
    ...(await checkServer()),
    ...system.agents.flatMap(checkPane),
    ...drift,
    checkDispatcher(system),
  ];
}
