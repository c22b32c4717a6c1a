// Starts and cancels a run, and shows its progress and output files.

import { postJson } from "./api.js";
import { createElement, formatCount, getElement } from "./dom.js";
import { showError, showMessage, state, subscribe } from "./store.js";
import { syncNow } from "./sync.js";

const progressPanel = getElement("run-progress");
const startButton = getElement("start-run");
const cancelButton = progressPanel.querySelector("button");

let isStartRequested = false;
let previousStatus = null;

const sendRunRequest = path => postJson(path).then(syncNow, showError);

/** Start a run as soon as every queued edit is saved. */
export function startRun() {
  isStartRequested = state.isOnline;
  startRunIfSaved();
}

function startRunIfSaved() {
  if (!isStartRequested || state.pendingEdits.length) return;
  isStartRequested = false;
  sendRunRequest("run/start");
}

export const cancelRun = () => sendRunRequest("run/cancel");

function formatRemainingTime(seconds) {
  if (seconds === null) return "estimating the time left";
  if (seconds < 90) return `about ${Math.ceil(seconds)} s left`;
  return seconds < 5400 ? `about ${Math.round(seconds / 60)} min left` : `about ${(seconds / 3600).toFixed(1)} h left`;
}

/** Return the status line's style and text. */
function describeRun() {
  const { run, session } = state;
  if (run.status === "running") {
    if (run.stage === null) return ["running", "Starting…"];
    return ["running", `${Math.floor(100 * run.fraction)}% · ${run.stage} · ${formatRemainingTime(run.remaining_seconds)}`];
  }
  if (run.status === "cancelling") return ["running", "Cancelling…"];
  if (run.status === "failed") return ["failed", `The run failed: ${run.error}`];
  if (run.status === "cancelled") return ["stale", "Cancelled. The next run resumes from the finished work."];
  if (!session.prompts.length) return ["idle", "Click on an object in the frame to begin."];
  if (!session.has_result) return ["idle", "Run to track through the video."];
  if (session.is_result_stale) return ["stale", "The prompts changed. Run again to update the result."];
  return ["done", "Done. The result is up to date."];
}

function renderRun() {
  const { run, session, isOnline, pendingEdits } = state;
  const isActive = ["running", "cancelling"].includes(run.status);
  const hadFocus = [startButton, cancelButton].includes(document.activeElement);
  startButton.hidden = isActive;
  startButton.disabled = !isOnline || !(session.prompts.length || pendingEdits.length);
  progressPanel.hidden = !isActive;
  if (hadFocus) (isActive ? cancelButton : startButton).focus();
  progressPanel.querySelector("progress").value = run.fraction;
  const statusLine = getElement("run-status");
  [statusLine.dataset.state, statusLine.textContent] = describeRun();
  if (previousStatus === "running" && run.status === "done") {
    showMessage(`The run finished with ${formatCount(session.events.length, "flagged event")}.`);
  }
  previousStatus = run.status;
}

function renderLinks() {
  const links = state.session.outputs.map(({ label, url }) => createElement("a", { href: url, target: "_blank" }, label));
  getElement("output-links").replaceChildren(...links);
}

export function setUpRun() {
  subscribe(["pendingEdits"], startRunIfSaved);
  subscribe(["run", "session", "isOnline", "pendingEdits"], renderRun);
  subscribe(["session"], renderLinks);
}
