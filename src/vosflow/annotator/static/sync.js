// Sends edits to the server in order, and polls for changes from other tabs and from runs.
// One loop does both, so responses cannot arrive out of order.

import { RequestError, getHeartbeat, getJson, postJson } from "./api.js";
import { getObject, listObjects, selectObject, showError, showMessage, state, updateState } from "./store.js";
import { revealSelectedObject } from "./viewport.js";

const POLL_INTERVAL_MS = 700;
const STORAGE_KEY = `pendingEdits ${location.pathname}`;
const NAVIGATING_KINDS = ["undo", "redo"];

let wakeUp = Promise.withResolvers();

/** Queue an edit. It is retried until the server acknowledges or refuses it. */
export function submitEdit(edit) {
  setPendingEdits([...state.pendingEdits, edit]);
  syncNow();
}

/** Drop the newest unsent edit. This is what undo means while the server is unreachable. */
export function discardPendingEdit() {
  setPendingEdits(state.pendingEdits.slice(0, -1));
  showMessage("Undid the last unsaved edit.");
}

export const syncNow = () => wakeUp.resolve();

function setPendingEdits(pendingEdits, patch = {}) {
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify(pendingEdits));
  updateState({ pendingEdits, ...patch });
  if (!getObject(state.selectedId)) updateState({ selectedId: listObjects().at(-1)?.id ?? null });
}

async function sendOldestEdit() {
  const edit = state.pendingEdits[0];
  let response;
  try {
    response = await postJson("edits", edit);
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    setPendingEdits(state.pendingEdits.slice(1));
    showError(error);
    return;
  }
  const { session, change } = response;
  const patch = { session, savedEdits: [...state.savedEdits, edit] };
  let remainingEdits = state.pendingEdits.slice(1);
  if (edit.kind === "add_object") {
    // The server assigns another id if a second tab took the proposed one.
    const remapId = objectId => (objectId === edit.object ? change.object : objectId);
    remainingEdits = remainingEdits.map(other => ({ ...other, object: remapId(other.object) }));
    patch.selectedId = remapId(state.selectedId);
  }
  setPendingEdits(remainingEdits, patch);
  if (NAVIGATING_KINDS.includes(edit.kind)) {
    if (getObject(change.object)) selectObject(change.object);
    if (change.frame !== null) {
      updateState({ frame: change.frame, isPlaying: false });
      revealSelectedObject();
    }
  }
  showMessage(change.description);
}

async function pollServer() {
  const heartbeat = await getHeartbeat();
  if (heartbeat.video_revision !== state.video.revision) {
    // The server restarted with other frames. Pending edits name their frames, and survive this.
    removeEventListener("beforeunload", warnIfUnsaved);
    location.reload();
    await new Promise(() => {});
  }
  const run = heartbeat.run_revision === state.run.revision ? state.run : await getJson("run");
  // A run may have finished since the heartbeat, and its status must not precede its result.
  const isOutdated = heartbeat.session_revision !== state.session.revision || run.status !== state.run.status;
  const session = isOutdated ? await getJson("session") : state.session;
  setPendingEdits(state.pendingEdits, { session, run, isOnline: true });
}

function warnIfUnsaved(event) {
  if (state.pendingEdits.length) event.preventDefault();
}

export async function startSync() {
  setPendingEdits(JSON.parse(sessionStorage.getItem(STORAGE_KEY)) ?? []);
  addEventListener("beforeunload", warnIfUnsaved);
  document.addEventListener("visibilitychange", syncNow);
  while (true) {
    wakeUp = Promise.withResolvers();
    try {
      if (!state.isOnline || !state.pendingEdits.length) await pollServer();
      while (state.pendingEdits.length) await sendOldestEdit();
    } catch {
      updateState({ isOnline: false });
    }
    setTimeout(wakeUp.resolve, POLL_INTERVAL_MS);
    await wakeUp.promise;
  }
}
