// Loads the requested frame with its masks, and plays the video.

import { RequestError, getImage, getJson, postJson } from "./api.js";
import { clamp } from "./dom.js";
import { showError, state, subscribe, updateState } from "./store.js";

const MAX_FRAME_INTERVAL_MS = 1000;
const PRECOMPUTE_DELAY_MS = 400;

let precomputeTimer;

export function seekTo(frame) {
  updateState({ frame: clamp(frame, 0, state.video.frame_names.length - 1), isPlaying: false });
}

export function togglePlayback() {
  if (state.isPlaying) return seekTo(state.displayed?.frame ?? state.frame);
  const isAtEnd = state.frame === state.video.frame_names.length - 1;
  updateState({ frame: isAtEnd ? 0 : state.frame, isPlaying: true });
}

/** Wrap `task` so that one call runs at a time, and calls made meanwhile coalesce into one. */
function coalesceCalls(task) {
  let isRunning = false;
  let isRequested = false;
  return async () => {
    isRequested = true;
    if (isRunning) return;
    isRunning = true;
    while (isRequested) {
      isRequested = false;
      await task().catch(reportError);
    }
    isRunning = false;
  };
}

/** Show a refusal. A connection failure is reported by the sync loop instead. */
function reportError(error) {
  updateState({ isPlaying: false, isPredicting: false });
  if (error instanceof RequestError) showError(error);
}

async function fetchMasks(frame, shouldPredict) {
  const { masks, pending_ids: pendingIds } = await getJson(`masks/${frame}?predict=${shouldPredict}`);
  return { masks: masks.map(mask => ({ ...mask, path: new Path2D(mask.outline) })), pendingIds };
}

/** Display a frame. `renderedEdits` are the saved edits that its masks reflect. */
function displayFrame(displayed, renderedEdits, isPredicting) {
  const previousImage = state.displayed?.image;
  const savedEdits = state.savedEdits.filter(edit => !renderedEdits.includes(edit));
  updateState({ displayed, savedEdits, isPredicting });
  if (previousImage !== displayed.image) previousImage?.close();
}

const loadFrame = coalesceCalls(async () => {
  clearTimeout(precomputeTimer);
  if (!state.isOnline) return updateState({ frame: state.displayed?.frame ?? state.frame, isPlaying: false });
  const { frame, savedEdits, isPlaying, displayed: previous } = state;
  const imagePath = isPlaying ? `frames/${frame}?playback` : `frames/${frame}`;
  const [image, { masks, pendingIds }] = await Promise.all([
    previous?.imagePath === imagePath ? previous.image : getImage(imagePath),
    fetchMasks(frame, false),
  ]);
  if (isPlaying) {
    await waitForPresentationTime(previous, frame);
    if (!state.isPlaying) return image === previous?.image || image.close();
  }
  // An object keeps its old outline until its new preview is ready, so that it does not flicker.
  const isPending = mask => pendingIds.includes(mask.object);
  const shownMasks =
    previous?.frame === frame ? [...masks.filter(mask => !isPending(mask)), ...previous.masks.filter(isPending)] : masks;
  const isPredicting = pendingIds.length > 0 && !isPlaying;
  const displayed = { frame, image, imagePath, masks: shownMasks, time: performance.now() };
  displayFrame(displayed, isPredicting ? [] : savedEdits, isPredicting);
  if (isPlaying) return advancePlayback(frame);
  if (isPredicting) loadPreviews();
  precomputeTimer = setTimeout(precomputeFeatures, PRECOMPUTE_DELAY_MS);
});

// Separate from loadFrame, so that navigation does not wait for the network.
const loadPreviews = coalesceCalls(async () => {
  if (!state.isPredicting) return;
  const { displayed, savedEdits } = state;
  const { masks } = await fetchMasks(displayed.frame, true);
  if (state.displayed === displayed) displayFrame({ ...displayed, masks }, savedEdits, false);
});

// Encoding is the slow part of a click, so it starts as soon as the user pauses on a frame.
const precomputeFeatures = coalesceCalls(async () => {
  if (state.isOnline && !state.isPlaying && state.run.status !== "running") await postJson(`features/${state.frame}`);
});

function waitForPresentationTime(previous, frame) {
  if (previous?.frame !== frame - 1) return;
  const { times } = state.video;
  const interval = Math.min(1000 * (times[frame] - times[frame - 1]), MAX_FRAME_INTERVAL_MS);
  return new Promise(resolve => setTimeout(resolve, previous.time + interval - performance.now()));
}

function advancePlayback(frame) {
  const isAtEnd = frame === state.video.frame_names.length - 1;
  updateState(isAtEnd ? { isPlaying: false } : { frame: frame + 1 });
}

export function setUpPlayer() {
  subscribe(["frame", "session", "isPlaying", "isOnline"], loadFrame);
}
