/* What a task's trail says about its worktree. A grant is the note that gives the worktree to a holder. */
import type { Task } from './task.ts';
import { isTransition, type TrailEntry } from './trail.ts';

type Trailed = Pick<Task, 'trail'>;

const isGrant = ({ kind }: TrailEntry): boolean => kind === 'worktree';
const isClaimOrAnswer = ({ event }: TrailEntry): boolean => event === 'claimed' || event === 'answered';
const isCommitNote = ({ kind }: TrailEntry): boolean => kind === 'committed' || kind === 'unchanged';

export function findLastGrant({ trail }: Trailed): TrailEntry | undefined {
  return trail.findLast(isGrant);
}

/** Returns whether the last grant follows the last claim. Positions are compared, since the clock can step back. */
export function isGrantedToHolder({ trail }: Trailed): boolean {
  return trail.findLastIndex(isGrant) > trail.findLastIndex(isClaimOrAnswer);
}

/** Returns whether, since the last grant, `task` has reached a later step or has been requeued from done/. */
export function hasStepEndedSinceGrant({ trail, step }: Task): boolean {
  const grantIndex = trail.findLastIndex(isGrant);
  const claimIndex = trail.findLastIndex((entry, index) => index < grantIndex && entry.event === 'claimed');
  const isOtherStep = (entry: TrailEntry): boolean => entry.event === 'claimed' && entry.step !== step;
  if (grantIndex < 0) return false;
  if (step > 1) return trail.slice(Math.max(claimIndex, 0)).some(isOtherStep);
  return (
    trail.slice(grantIndex).findLast(({ event, into }) => into === 'done' || event === 'rejected')?.into === 'done'
  );
}

/** Returns whether the automatic commit has run since the last grant. */
export function isStepCommitted({ trail }: Trailed): boolean {
  // Format 1 has no commit note. It looked for uncommitted files in a done task's worktree only after the commit.
  const followsCommit = ({ kind, text }: TrailEntry, index: number): boolean =>
    kind === 'kept' &&
    !!text?.endsWith(' is not committed') &&
    trail.slice(0, index).findLast(({ into }) => into)?.into === 'done';
  return (
    trail.findLastIndex((entry, index) => isCommitNote(entry) || followsCommit(entry, index)) >
    trail.findLastIndex(isGrant)
  );
}

/** Returns whether the last automatic commit found no change on the branch, and the builder has not had it since. */
export function isBranchUnchanged({ trail, step, location }: Task): boolean {
  return (
    (step > 1 || location.state === 'done') &&
    trail.findLast((entry) => isCommitNote(entry) || (isClaimOrAnswer(entry) && entry.step === 1))?.kind === 'unchanged'
  );
}

/** A worktree that holds more than its commits is inspected once, and then left to the user. */
export function isWorktreeKept({ trail }: Trailed): boolean {
  return trail.findLast((entry) => entry.kind === 'kept' || isGrant(entry) || isClaimOrAnswer(entry))?.kind === 'kept';
}

/** Returns the agent that last had the worktree, unless it has since moved the task itself or been seen to stop. */
export function findUnreleasedAgent({ trail }: Trailed): string | undefined {
  const grantIndex = trail.findLastIndex(isGrant);
  const agent = trail[grantIndex]?.agent;
  const isRelease = (entry: TrailEntry): boolean =>
    entry.agent === agent && (isTransition(entry) || entry.kind === 'released');
  return agent === undefined || trail.slice(grantIndex).some(isRelease) ? undefined : agent;
}

/** A plain `mv` to the next step's directory ends a step, so its holder is waited for and not interrupted. */
export function wasPassedOnByHolder({ trail, step }: Task): boolean {
  const grantIndex = trail.findLastIndex(isGrant);
  return step > (trail.findLast((entry, index) => index < grantIndex && isClaimOrAnswer(entry))?.step ?? step);
}
