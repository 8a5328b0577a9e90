import { spawnSync } from 'node:child_process';
import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { runProgram } from '../../src/system/run-program.ts';
import { createTestRoot } from '../support/root.ts';

test('returns the output of a program that succeeds or fails', async () => {
  expect(await runProgram('cat', [], { input: 'text\n' })).toEqual({ stdout: 'text\n', stderr: '' });
  expect(await runProgram('sh', ['-c', 'echo no >&2; exit 3'])).toMatchObject({ stderr: 'no\n', error: { code: 3 } });
});

test.each([
  ['tmuxq-missing-program', 'ENOENT'],
  ['/dev/null/program', 'ENOTDIR'],
])('returns the error of starting %s', async (program, code) => {
  expect(await runProgram(program, [])).toMatchObject({ stdout: '', error: { code } });
});

test('output that is unread at the timeout is no success, as when a dropped mount blocks this process', async () => {
  const pidPath = createTestRoot().resolvePath('pid');
  // From here, timers run before the next read.
  await setImmediate();
  const running = runProgram('sh', ['-c', 'echo $$ > "$0"; echo text', pidPath], { timeout: 1 });
  spawnSync('sh', ['-c', 'until ps -o stat= -p "$(cat "$0")" | grep -q Z; do sleep 0.01; done; sleep 0.01', pidPath]);
  expect(await running).toMatchObject({ error: { killed: true } });
});
