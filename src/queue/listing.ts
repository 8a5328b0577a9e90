/* Sorts the entries of queue/ and active/ into task files, and the other files that affect them. */

import type { Dirent } from 'node:fs';
import { hasErrorCode } from '../system/errors.ts';
import { listDirectory } from '../system/files.ts';
import { isReservedFileName, parseTaskId } from '../task/id.ts';
import { parseLocation, type TaskLocation } from '../task/location.ts';
import { isAttachmentName } from './attachments.ts';
import { EDIT_LOCK_PREFIX, readEditLock } from './edit-lock.ts';

const EDITOR_LOCK_PATTERN = /^\.(.+)\.(?:sw[a-p]|kate-swp)$|^\.#(.+)$|^\.~lock\.(.+)#$/;
const TEMPORARY_FILE_PATTERN =
  /~$|^#.*#$|^\d+$|\.(\d+|tmp|temp|bak|orig|part|crdownload|sw[a-p])$|___jb_\w+___$|^sed\w{6}$/;
export const ORPHANED_TEXT_PATTERN = /\.late-\w+\.txt$/;

/** A `Dirent` or a `Stats`. */
type FileType = Pick<Dirent, 'isFile' | 'isDirectory' | 'isSymbolicLink'>;

export interface TaskEntry {
  id: string;
  path: string;
  location: TaskLocation;
}

/** `location` is that of its directory, and undefined directly in active/. */
export interface OtherEntry {
  id?: undefined;
  name: string;
  path: string;
  location?: TaskLocation;
  type: FileType | 'unreadable-directory';
}

export interface Listing {
  /** The directories that can hold tasks. */
  locations: TaskLocation[];
  taskEntries: TaskEntry[];
  otherEntries: OtherEntry[];
}

/** A file among the tasks that will never be claimed. */
export interface IgnoredFile {
  path: string;
  cause: string;
}

export interface OtherFiles {
  /** The files that have an editor's swap or lock file beside them. */
  readonly editedPaths: ReadonlySet<string>;
  readonly ignoredFiles: readonly IgnoredFile[];
  /** The files that keep what an agent wrote after its task had been moved. */
  readonly orphanedTextPaths: readonly string[];
}

/** Lists `directory`, which is relative to `root`, and the task directories below it. */
export function listEntries(
  root: string,
  directory: string,
  listing: Listing = { locations: [], taskEntries: [], otherEntries: [] },
): Listing {
  const base = `${root}/${directory}`;
  const location = parseLocation(directory);
  const subdirectories: string[] = [];
  for (const dirent of listDirectory(base)) {
    const entry = toEntry(base, dirent.name, dirent, location);
    if (entry.id !== undefined) listing.taskEntries.push(entry);
    else if (dirent.isDirectory() && parseLocation(`${directory}/${entry.name}`)) subdirectories.push(entry.name);
    else listing.otherEntries.push(entry);
  }
  if (location) listing.locations.push(location);
  for (const name of subdirectories) {
    try {
      listEntries(root, `${directory}/${name}`, listing);
    } catch (error) {
      if (!hasErrorCode(error, 'EACCES')) throw error;
      listing.otherEntries.push({ name, path: `${base}/${name}`, type: 'unreadable-directory' });
    }
  }
  return listing;
}

/** `base` is the full path of the directory at `location`. */
export function toEntry(base: string, name: string, type: FileType, location?: TaskLocation): TaskEntry | OtherEntry {
  const path = `${base}/${name}`;
  const id = location && type.isFile() && !name.includes('\ufffd') ? parseTaskId(name) : undefined;
  return location && id !== undefined ? { id, path, location } : { name, path, location, type };
}

export function classifyOtherFiles(entries: OtherEntry[]): OtherFiles {
  const editedPaths = new Set<string>();
  const ignoredFiles: IgnoredFile[] = [];
  const orphanedTextPaths: string[] = [];
  for (const entry of entries) {
    const { name, path } = entry;
    if (name[0] === '.') {
      const editedName = name.startsWith(EDIT_LOCK_PREFIX)
        ? readEditLock(path)
        : EDITOR_LOCK_PATTERN.exec(name)?.slice(1).find(Boolean);
      if (editedName) editedPaths.add(path.slice(0, -name.length) + editedName);
    } else if (ORPHANED_TEXT_PATTERN.test(name)) {
      orphanedTextPaths.push(path);
    } else {
      const cause = explainIgnoredFile(entry);
      if (cause) ignoredFiles.push({ path, cause });
    }
  }
  return { editedPaths, ignoredFiles, orphanedTextPaths };
}

/** Returns undefined for a file that is expected in a task directory. */
function explainIgnoredFile({ name, type, location }: OtherEntry): string | undefined {
  if (type === 'unreadable-directory') return 'no permission to read this directory';
  if (isReservedFileName(name) || TEMPORARY_FILE_PATTERN.test(name)) return undefined;
  if (type.isSymbolicLink()) return 'a symlink, which tmuxq never follows; copy the file instead';
  if (type.isDirectory()) return 'a directory whose name is no agent or role; move its tasks into queue/';
  if (!type.isFile()) return 'not a regular file';
  if (!location) return "not in an agent's directory; move it into queue/ or active/<agent>/";
  if (location.state === 'queued' && isAttachmentName(name)) return undefined;
  return name.endsWith('.md') ? 'its name is not UTF-8; rename it' : "a task's name ends in .md; rename it";
}
