/* Where an agent's pane is: on which host, and on which tmux server there. */

import { lstatIfExists } from '../system/files.ts';
import { getHostName, isProcessAlive } from '../system/processes.ts';
import { isOnSshfs } from '../system/sshfs.ts';
import type { Pane } from '../tmux/pane.ts';
import type { AgentRecord } from './records.ts';

export function createServerRecord(root: string, { server }: Pane): AgentRecord['server'] {
  return { ...server, host: getHostName(), mounted: isOnSshfs(root) || undefined };
}

/**
 * Returns the name of the host that has the agent's pane, unless it is this one. Where neither mounts the root, another
 * name is an earlier one of this host, as after a container was created again.
 */
export function findOtherHost(root: string, { server, lifecycle }: AgentRecord): string | undefined {
  if (lifecycle === 'stopped' || typeof server?.host !== 'string') return undefined;
  return (server.mounted || isOnSshfs(root)) && server.host !== getHostName() ? server.host : undefined;
}

/** The socket is only compared and never connected to, since an agent can write the record. */
export function isOnOtherServer(root: string, record: AgentRecord): boolean {
  const { server, lifecycle } = record;
  if (findOtherHost(root, record) !== undefined) return true;
  if (lifecycle === 'stopped' || typeof server?.socket !== 'string' || !isProcessAlive(server.pid)) return false;
  const directory = `${process.env.TMUX_TMPDIR || '/tmp'}/tmux-${process.getuid?.()}`;
  const [recordedSocket, currentSocket] = [
    server.socket,
    process.env.TMUX?.split(',')[0] || `${directory}/default`,
  ].map(lstatIfExists);
  return recordedSocket !== undefined && recordedSocket.ino !== currentSocket?.ino;
}
