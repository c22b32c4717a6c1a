// Zoom and pan, and conversion between screen and frame coordinates.

import { clamp, getElement } from "./dom.js";
import { state, subscribe, updateState } from "./store.js";

const MAX_SCALE = 64;
const canvas = getElement("canvas");

let isFitted = true;
let canvasSize = [0, 0];
let isRevealRequested = false;

const getFitScale = () => Math.min(canvasSize[0] / state.video.width, canvasSize[1] / state.video.height);

export const getCanvasCenter = () => canvasSize.map(size => size / 2);

export function convertToScreen([x, y]) {
  const { scale, left, top } = state.view;
  return [x * scale + left, y * scale + top];
}

export function convertToFrame([x, y]) {
  const { scale, left, top } = state.view;
  return [(x - left) / scale, (y - top) / scale];
}

export const clampToFrame = ([x, y]) => [clamp(x, 0, state.video.width), clamp(y, 0, state.video.height)];

/** Return the visible part of the frame as [left, top, right, bottom], or null if not zoomed in. */
export function getZoomedRegion() {
  if (state.view.scale <= getFitScale()) return null;
  return [[0, 0], canvasSize].flatMap(corner => clampToFrame(convertToFrame(corner))).map(Math.round);
}

/** Set the view, keeping the frame under the canvas center so that it cannot be panned away. */
function setView(scale, left, top) {
  const [centerX, centerY] = getCanvasCenter();
  isFitted = false;
  const view = {
    scale,
    left: clamp(left, centerX - state.video.width * scale, centerX),
    top: clamp(top, centerY - state.video.height * scale, centerY),
  };
  updateState({ view });
}

function centerView([x, y], scale) {
  const [centerX, centerY] = getCanvasCenter();
  setView(scale, centerX - x * scale, centerY - y * scale);
}

export function fitView() {
  centerView([state.video.width / 2, state.video.height / 2], getFitScale());
  isFitted = true;
}

/** Zoom by `factor`, keeping the screen position `anchor` fixed. */
export function zoomBy(factor, anchor = getCanvasCenter()) {
  const scale = Math.min(state.view.scale * factor, Math.max(MAX_SCALE, getFitScale()));
  if (scale <= getFitScale()) return fitView();
  const [x, y] = convertToFrame(anchor);
  setView(scale, anchor[0] - x * scale, anchor[1] - y * scale);
}

export function panBy(deltaX, deltaY) {
  setView(state.view.scale, state.view.left + deltaX, state.view.top + deltaY);
}

/** Center a box in frame coordinates, at a third of the canvas size. */
export function zoomToBox([left, top, right, bottom]) {
  const scale = Math.min(canvasSize[0] / (right - left), canvasSize[1] / (bottom - top)) / 3;
  if (scale <= getFitScale()) return fitView();
  centerView([(left + right) / 2, (top + bottom) / 2], Math.min(scale, MAX_SCALE));
}

/** Once the current frame is displayed, bring the selected object into a zoomed view. */
export function revealSelectedObject() {
  isRevealRequested = true;
  applyRequestedReveal();
}

function applyRequestedReveal() {
  if (!isRevealRequested || state.displayed?.frame !== state.frame || state.savedEdits.length) return;
  isRevealRequested = false;
  const box = state.displayed.masks.find(mask => mask.object === state.selectedId)?.box;
  if (!box) return fitView();
  const center = [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2];
  const isInView = convertToScreen(center).every((position, axis) => position >= 0 && position <= canvasSize[axis]);
  if (!isInView) centerView(center, state.view.scale);
}

function resizeCanvas() {
  const center = isFitted ? null : convertToFrame(getCanvasCenter());
  canvasSize = [Math.max(canvas.clientWidth, 1), Math.max(canvas.clientHeight, 1)];
  if (center) centerView(center, state.view.scale);
  else fitView();
}

export function setUpViewport() {
  resizeCanvas();
  new ResizeObserver(resizeCanvas).observe(canvas);
  subscribe(["displayed"], applyRequestedReveal);
}
