// The header, the message bar and the busy indicator.

import { formatCount, getElement } from "./dom.js";
import { state, subscribe } from "./store.js";

/** Return the save indicator's style and text. */
function describeSaveStatus() {
  const { isOnline, pendingEdits, session, video } = state;
  if (!isOnline) {
    const unsaved = pendingEdits.length ? `${formatCount(pendingEdits.length, "edit")} will be saved when it is back` : "Nothing is unsaved";
    return ["error", `The server is not answering. ${unsaved}. Run vosflow annotate again.`];
  }
  if (session.file_error) return ["error", session.file_error];
  if (pendingEdits.length) return ["saving", "Saving…"];
  if (!session.is_saved) return ["idle", `Edits are saved to ${video.prompts_file_name}`];
  return ["saved", `Saved to ${video.prompts_file_name}`];
}

function renderHeader() {
  const { isOnline, pendingEdits, session } = state;
  const indicator = getElement("save-status");
  [indicator.dataset.state, indicator.textContent] = describeSaveStatus();
  Object.assign(getElement("undo"), {
    disabled: !(pendingEdits.length || (isOnline && session.undo_description)),
    title: `Undo (Ctrl+Z)\n${session.undo_description ?? ""}`,
  });
  Object.assign(getElement("redo"), {
    disabled: !(isOnline && session.redo_description),
    title: `Redo (Ctrl+Shift+Z)\n${session.redo_description ?? ""}`,
  });
}

function renderMessage() {
  const element = getElement("message");
  element.textContent = state.message?.text ?? "";
  element.dataset.level = state.message?.level ?? "info";
}

export function setUpStatus() {
  const { name, width, height, frame_names: frameNames, prompts_path: promptsPath } = state.video;
  document.title = `${name} · vosflow`;
  getElement("video-name").textContent = name;
  getElement("video-details").textContent = `${width} × ${height} · ${formatCount(frameNames.length, "frame")}`;
  getElement("save-status").title = promptsPath;
  subscribe(["session", "pendingEdits", "isOnline"], renderHeader);
  subscribe(["message"], renderMessage);
  subscribe(["isPredicting"], () => (getElement("busy").hidden = !state.isPredicting));
}
