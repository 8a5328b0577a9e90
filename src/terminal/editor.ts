import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { getErrorMessage, TmuxqError } from '../system/errors.ts';
import { runOnTerminal } from '../system/run-program.ts';
import { toTmuxqError } from '../system/wrap-errors.ts';

/**
 * Opens `text` in the user's editor, and returns what `save` returns for the result. If that fails, the edited file is
 * kept, and the error gives its path after `recoveryPrefix`.
 */
export async function editText(
  text: string | Buffer,
  save: (text: Buffer) => string,
  { consequence, recoveryPrefix }: { consequence: string; recoveryPrefix: string },
): Promise<string> {
  const directory = mkdtempSync(join(tmpdir(), 'tmuxq-'));
  const path = join(directory, 'task.md');
  writeFileSync(path, text);
  const editor = process.env.VISUAL || process.env.EDITOR || 'vi';
  // The editor draws on stderr, so that stdout holds only the id.
  const hasSucceeded = await runOnTerminal('sh', ['-c', `${editor} "$1"`, 'sh', path], {
    stdio: ['inherit', 2, 'inherit'],
  });
  const edited = readFileSync(path);
  const isEmpty = edited.toString().trim() === '';
  try {
    if (!hasSucceeded || isEmpty)
      throw new TmuxqError('aborted', `${hasSucceeded ? 'the text is empty' : `${editor} failed`}, so ${consequence}`);
    const result = save(edited);
    rmSync(directory, { recursive: true });
    return result;
  } catch (error) {
    if (isEmpty) rmSync(directory, { recursive: true });
    const recoveryHint = isEmpty ? '' : `; your text is kept, ${recoveryPrefix} ${path}`;
    throw new TmuxqError(toTmuxqError(error).code, getErrorMessage(error) + recoveryHint);
  }
}
