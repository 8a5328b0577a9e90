/* A task's id is its file name without `.md`. */

const MAX_ID_BYTES = 252;
/** Leaves room for a suffix in a file name, even at four bytes a character. */
const MAX_STEM_LENGTH = 56;
const RESERVED_NAME_PATTERN = /^(readme|agents|claude)\.md$/i;

/** Returns undefined if a file named `fileName` is not a task. */
export function parseTaskId(fileName: string): string | undefined {
  return isTaskFileName(fileName) ? fileName.slice(0, -3) : undefined;
}

export function isTaskFileName(fileName: string): boolean {
  return fileName.endsWith('.md') && fileName[0] !== '.' && !isReservedFileName(fileName);
}

export function isReservedFileName(fileName: string): boolean {
  return RESERVED_NAME_PATTERN.test(fileName);
}

/** A valid id has no control character, `/` or `\`, so it is safe to paste into a pane and to quote for any shell. */
export function isValidId(id: string): boolean {
  return (
    /^[ -.0-[\]-~\u00a0-\uffff]*$/.test(id) &&
    parseTaskId(`${id}.md`) !== undefined &&
    Buffer.byteLength(id) <= MAX_ID_BYTES
  );
}

/** Returns `id` and its other Unicode forms, since tools on macOS store either. */
export function getIdSpellings(id: string): string[] {
  return /^[ -~]*$/.test(id) ? [id] : [...new Set([id, id.normalize('NFC'), id.normalize('NFD')])];
}

/** Appends a hyphen and up to four random letters and digits. */
export function addRandomSuffix(stem: string): string {
  return `${[...stem].slice(0, MAX_STEM_LENGTH).join('')}-${Math.random().toString(36).slice(2, 6)}`;
}

/** Returns the first words of `title`, in characters that need no quoting anywhere. */
export function toSlug(title: string): string {
  const unaccented = title.normalize('NFKD').replace(/[\u0300-\u036f']/g, '');
  const words = unaccented.toLowerCase().match(/[a-z0-9]+/g) ?? ['task'];
  return words.slice(0, 5).join('-').slice(0, 40).replace(/-$/, '');
}
