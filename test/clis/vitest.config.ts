import { defineConfig } from 'vitest/config';

export default defineConfig(({ mode }) => ({
  test: {
    dir: import.meta.dirname,
    include: mode === 'test' ? ['*.test.ts'] : [`${mode}.ts`],
    fileParallelism: false,
    testTimeout: mode === 'record' ? 900_000 : 180_000,
    hookTimeout: 60_000,
  },
}));
