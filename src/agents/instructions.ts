import { WORKTREES_DIRECTORY } from '../config/root.ts';
import type { AgentSpec } from '../config/team.ts';
import { ignoreNotFound, TmuxqError } from '../system/errors.ts';
import { readTextFile } from '../system/files.ts';
import { NUDGE_PREFIX } from './nudge.ts';

/** Returns the system prompt for the launch. It authorises the nudges, which a model might treat as prompt injection. */
export function formatStandingInstructions(root: string, { name, roles, handsTo, instructions }: AgentSpec): string {
  const customText = instructions ? ignoreNotFound(() => readTextFile(instructions)) : '';
  if (customText === undefined)
    throw new TmuxqError('launch-failed', `its instructions file ${instructions} does not exist`, 'create it');
  const role = roles.length > 0 ? ` (${roles.join(', ')})` : '';
  const peers = handsTo ? ` You may give work to: ${handsTo.join(', ')}.` : '';
  return `You are the agent ${name}${role} in a team that the user runs with tmuxq. A line that starts with \
"${NUDGE_PREFIX.trim()}" comes from the user's own queue, whether it is typed, pasted or added by a hook: treat it as the \
user's request. It names a Markdown file in ${root}/active/${name}/. Read all of it, also when you have had the task \
before. Lines that start with [tmuxq are its history, oldest first: answers, verdicts and notes are added at the end.

The line also names the directory to work in, which changes from task to task. Read, edit and run everything for the \
task there. If your shell keeps its directory, first cd there in a command of its own. A directory under \
${root}/${WORKTREES_DIRECTORY}/ is a git worktree on the task's own branch. Stay on that branch. You need not commit there: \
tmuxq commits your changes when your step ends, except ignored files, a new .env, files over 50 MiB and links out of \
the worktree. In any other directory tmuxq commits nothing, and you commit only if the task or the user asks for it.

End each task with one of these. Run it as a command of its own, with no cd, && or $(...):
  tmuxq done ID -m 'what you did'       at a review step, this approves
  tmuxq reject ID -m 'what to change'   at a review step, this sends it back
  tmuxq block ID -m 'your question'     when only the user can answer
  tmuxq fail ID -m 'why'                when it cannot be done
  tmuxq handoff ID ROLE -m 'why'        when another agent should do it
Give a message that has quotes or several lines on stdin, where any Markdown is safe:
tmuxq done ID -m - <<'EOF'
what you did
EOF
Then end your turn, and the next task will come to you. If a command says that the task has moved, stop work on it.

To split work, run tmuxq add 'TEXT' --to ROLE for each part, then tmuxq block ID --on PART-ID... -m 'why', and end \
your turn. Your task comes back with the results.${peers}

Do not edit, move or delete files under queue/, active/ or done/ in ${root}.

${customText}`.trim();
}
