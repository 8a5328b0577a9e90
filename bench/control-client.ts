// A tmux control-mode client, which sends keys and reads screens without starting a process.
import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { env, getTimeMs } from './harness.ts';

const SCREEN_TIMEOUT_MS = 60_000;

export class ControlClient implements Disposable {
  readonly #process = spawn('tmux', ['-u', '-C', 'attach', '-f', 'no-output'], { env });
  readonly #lines = createInterface({ input: this.#process.stdout })[Symbol.asyncIterator]();
  #isAttached = false;

  /** Returns the output of the tmux command line `command`. */
  async runCommand(command: string): Promise<string> {
    // tmux runs a command that arrives earlier without a client.
    while (!this.#isAttached) this.#isAttached = (await this.#readLine()).startsWith('%session-changed');
    this.#process.stdin.write(`${command}\n`);
    // The last field is 1 for the reply to a command from stdin.
    while (!/^%begin \d+ \d+ 1$/.test(await this.#readLine()));
    for (const output: string[] = []; ;) {
      const line = await this.#readLine();
      if (/^%end \d+ \d+ 1$/.test(line)) return output.join('\n');
      if (/^%error \d+ \d+ 1$/.test(line)) throw new Error(`tmux ${command}: ${output.join('\n')}`);
      output.push(line);
    }
  }

  /** Runs `command` about once a millisecond until its output matches every pattern, and returns that output. */
  async waitForOutput(command: string, ...patterns: RegExp[]): Promise<string> {
    for (const start = getTimeMs(); ; await sleep(1)) {
      const output = await this.runCommand(command);
      if (patterns.every((pattern) => pattern.test(output))) return output;
      if (getTimeMs() - start > SCREEN_TIMEOUT_MS)
        throw new Error(`expected ${patterns.join(' and ')} from tmux ${command}, got:\n${output}`);
    }
  }

  [Symbol.dispose](): void {
    this.#process.kill();
  }

  async #readLine(): Promise<string> {
    const { done, value } = await this.#lines.next();
    if (done) throw new Error('the tmux control-mode client has exited');
    return value;
  }
}
