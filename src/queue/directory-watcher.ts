import { resolve } from 'node:path';
import { type FSWatcher, watch } from 'chokidar';
import { lstatIfExists } from '../system/files.ts';

export interface WatchHandlers {
  /** Receives the full path of each entry that may have changed. */
  onChange: (path: string) => void;
  /** Called when the watch of a directory has begun. Files may have changed before that. */
  onNewWatch: () => void;
}

/** Watches a state directory, and the task directories below it. */
export class DirectoryWatcher implements AsyncDisposable {
  readonly #path: string;
  readonly #handlers: WatchHandlers;
  #current?: { watcher: FSWatcher; identity: string };

  constructor(path: string, handlers: WatchHandlers) {
    this.#path = path;
    this.#handlers = handlers;
  }

  /** Starts the watch unless it runs. A directory that was deleted and created again gets a new one. */
  async start(): Promise<void> {
    const stat = lstatIfExists(this.#path);
    const identity = `${stat?.ino} ${stat?.birthtimeMs}`;
    if (identity === this.#current?.identity) return;
    await this.stop();
    const { onChange, onNewWatch } = this.#handlers;
    // Raw events come first and need no record of each file, so files are excluded from chokidar's own events.
    const ignored = (path: string): boolean => /\.md$|\/\.[^/]*$/.test(path);
    const watcher = watch(this.#path, { atomic: false, ignoreInitial: true, followSymlinks: false, depth: 2, ignored })
      .on('raw', (_event, name, details) =>
        onChange(resolve((details as { watchedPath?: string }).watchedPath ?? '', name ?? '')),
      )
      .on('ready', onNewWatch)
      .on('addDir', onNewWatch)
      .on('error', () => {}); // Without a watch, the timer still finds every change.
    this.#current = { watcher, identity };
  }

  async stop(): Promise<void> {
    await this.#current?.watcher.close();
    this.#current = undefined;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }
}
