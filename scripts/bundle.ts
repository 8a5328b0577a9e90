/* Bundles src/ into dist/bin/ and dist/lib/. bundle-loader.ts loads the result at run time. */
import { chmodSync, globSync, writeFileSync } from 'node:fs';
import { basename, relative, resolve } from 'node:path';
import { type BuildOptions, build, type Plugin } from 'esbuild';
import { DEFAULT_BUNDLE } from './bundle-loader.ts';

const SOURCE_DIRECTORY = resolve('src');
const LOADER_PATH = resolve('scripts/bundle-loader.ts');

const listModules = (directory: string): string[] => globSync(`${directory}/*.ts`, { cwd: SOURCE_DIRECTORY });
const toCommandModules = (names: string): string[] => names.split(' ').map((name) => `cli/commands/${name}.ts`);

/**
 * The modules whose start-up time or memory matters, by bundle. Each of these bundles holds only the code that its modules
 * import statically. Commands that need nearly the same code share one. Every other module is in `DEFAULT_BUNDLE`.
 */
const SEPARATE_BUNDLES: Record<string, string[]> = {
  add: toCommandModules('add'),
  ls: toCommandModules('ls'),
  transitions: toCommandModules('done fail block handoff reject answer requeue cancel show'),
  hook: toCommandModules('hook rescan'),
  status: toCommandModules('status'),
  'terminal-ui': ['board/terminal-ui.ts'],
  help: ['cli/help.ts'],
};
const BUNDLE_BY_MODULE = Object.fromEntries(
  Object.entries(SEPARATE_BUNDLES).flatMap(([name, modules]) => modules.map((path) => [path, name])),
);

/** Valid as both sh and JavaScript. Panes get TMUXQ_NODE, since a version manager may put any Node first on PATH. */
const LAUNCHER = `#!/bin/sh
':' //; [ -x "$TMUXQ_NODE" ] && exec "$TMUXQ_NODE" "$0" "$@"; exec node "$0" "$@"`;

/** Resolves src/cli/load.ts to the bundle loader. */
const loaderAliasPlugin: Plugin = {
  name: 'loader-alias',
  setup(bundler) {
    bundler.onResolve({ filter: /\/load\.ts$/ }, ({ path, resolveDir }) =>
      resolve(resolveDir, path) === resolve('src/cli/load.ts') ? { path: LOADER_PATH } : undefined,
    );
  },
};

/** Importing these packages only loads built-in modules, so a bundle that does not call them can omit them. */
const sideEffectFreePlugin: Plugin = {
  name: 'side-effect-free',
  setup(bundler) {
    bundler.onResolve({ filter: /^(which|chokidar|smol-toml)$/ }, async ({ path, kind, resolveDir, pluginData }) => {
      if (pluginData) return undefined;
      return { ...(await bundler.resolve(path, { kind, resolveDir, pluginData: true })), sideEffects: false };
    });
  },
};

/** The terminal UI library's index exports every component, and the bundle needs only those that the board uses. */
const terminalUiPlugin: Plugin = {
  name: 'terminal-ui',
  setup(bundler) {
    bundler.onResolve({ filter: /^\.\/.*\.js$|^marked$/ }, async ({ path, kind, importer, resolveDir, pluginData }) => {
      if (pluginData || !importer.endsWith('/pi-tui/dist/index.js')) return undefined;
      return { ...(await bundler.resolve(path, { kind, resolveDir, pluginData: true })), sideEffects: false };
    });
  },
};

/** The terminal UI library reads `import.meta.url`, which CommonJS does not have. */
const URL_BANNER = "const bundleUrl = require('node:url').pathToFileURL(__dirname + '/bundle.cjs').href;";

/**
 * Replaces each `import()` of a source module with a `loadModule` call, and adds its path to `importedModules`.
 * With `isSeparateOnly`, it does so only for the modules of `SEPARATE_BUNDLES`.
 */
function createDynamicImportPlugin(importedModules: Set<string>, isSeparateOnly = false): Plugin {
  return {
    name: 'dynamic-import',
    setup(bundler) {
      bundler.onResolve({ filter: /\.ts$/ }, ({ kind, path: specifier, resolveDir }) => {
        const path = relative(SOURCE_DIRECTORY, resolve(resolveDir, specifier));
        const isReplaced = kind === 'dynamic-import' && (!isSeparateOnly || path in BUNDLE_BY_MODULE);
        return isReplaced ? { path, namespace: 'dynamic-import' } : undefined;
      });
      bundler.onLoad({ filter: /./, namespace: 'dynamic-import' }, ({ path }) => {
        importedModules.add(path);
        return { contents: `module.exports = ${formatLoadCall(path)};`, resolveDir: SOURCE_DIRECTORY };
      });
    },
  };
}

function formatLoadCall(path: string): string {
  return `require('./cli/load.ts').loadModule(${JSON.stringify(path)})`;
}

/** Returns an entry that exports `modules` by path, and initializes them all on load. */
function formatEagerEntry(modules: string[]): string {
  return modules.map((path) => `export * as '${path}' from './${path}';`).join('\n');
}

/** Returns an entry that exports `modules` by path, and initializes each on first access. */
function formatLazyEntry(modules: string[]): string {
  return `module.exports = { ${modules.map((path) => `get '${path}'() { return require('./${path}'); }`)} };`;
}

function toEntryOptions(contents: string, fileName: string): BuildOptions {
  return { stdin: { contents, resolveDir: SOURCE_DIRECTORY }, outfile: `dist/lib/${fileName}` };
}

/** Writes the executable, the bundles, the internal programs and the library. Returns the paths of all input files. */
export async function buildBundles(): Promise<string[]> {
  const inputPaths: string[] = [];
  const programModules = listModules('cli/programs');
  const commonModules = new Set(['index.ts', ...listModules('cli/commands'), ...programModules]);
  const sharedPlugins = [loaderAliasPlugin, terminalUiPlugin, sideEffectFreePlugin];
  const define = { BUNDLE_BY_MODULE: JSON.stringify(BUNDLE_BY_MODULE) };

  async function runEsbuild(options: BuildOptions): Promise<void> {
    const { metafile } = await build({
      bundle: true,
      platform: 'node',
      target: 'node26',
      logLevel: 'warning',
      minify: true,
      lineLimit: 200,
      define,
      inject: ['scripts/monotonic-clock.ts'],
      plugins: [...sharedPlugins, createDynamicImportPlugin(commonModules)],
      ...options,
      metafile: true,
    });
    inputPaths.push(...Object.keys(metafile.inputs));
  }

  const buildCommonJs = (options: BuildOptions): Promise<void> =>
    runEsbuild({
      format: 'cjs',
      supported: { 'dynamic-import': false },
      define: { ...define, 'import.meta.dirname': '__dirname', 'import.meta.url': 'bundleUrl' },
      ...options,
    });

  await buildCommonJs({
    entryPoints: ['src/cli/main.ts'],
    outfile: 'dist/bin/tmuxq',
    banner: { js: LAUNCHER },
    // An old Node must be able to parse the entry, which then names the required version.
    target: 'node12',
  });
  chmodSync('dist/bin/tmuxq', 0o755);
  writeFileSync('dist/bin/package.json', '{ "type": "commonjs" }\n');
  for (const path of programModules) {
    await buildCommonJs(toEntryOptions(formatLoadCall(path), `${basename(path, '.ts')}.cjs`));
  }
  for (const [name, modules] of Object.entries(SEPARATE_BUNDLES)) {
    const banner = { js: name === 'terminal-ui' ? URL_BANNER : '' };
    await buildCommonJs({ ...toEntryOptions(formatEagerEntry(modules), `${name}.cjs`), banner });
  }
  // Built after the others, which add to `commonModules`. It resolves imports of its own modules internally.
  const remainingModules = [...commonModules].filter((path) => !(path in BUNDLE_BY_MODULE)).sort();
  await buildCommonJs({
    ...toEntryOptions(formatLazyEntry(remainingModules), `${DEFAULT_BUNDLE}.cjs`),
    plugins: [...sharedPlugins, createDynamicImportPlugin(new Set(), true)],
  });

  const exportNames = Object.keys(await import('../src/index.ts'));
  const libraryEntry = `export const { ${exportNames} } = ${formatLoadCall('index.ts')};`;
  await runEsbuild({ format: 'esm', ...toEntryOptions(libraryEntry, 'index.js') });
  await runEsbuild({ format: 'esm', entryPoints: ['src/adapters/plugins/*-plugin.ts'], outdir: 'dist/lib' });
  return inputPaths;
}
