// Turns pointer and keyboard input on the canvas into edits.

import { clamp, getElement } from "./dom.js";
import { addObject } from "./objects.js";
import { seekTo } from "./player.js";
import { getMarkerRadius } from "./renderer.js";
import { findOnFrame, getFrameName, getObject, selectObject, showMessage, state, subscribe, updateState } from "./store.js";
import { submitEdit } from "./sync.js";
import { clampToFrame, convertToFrame, convertToScreen, getCanvasCenter, getZoomedRegion, panBy, zoomBy } from "./viewport.js";

const DRAG_THRESHOLD = 5; // screen pixels
const KEYBOARD_CURSOR_STEP = 10; // screen pixels
const MIN_BOX_SIZE = 2; // frame pixels
const [MIDDLE_BUTTON, RIGHT_BUTTON] = [1, 2];
const TOOL_HINTS = {
  click: "Click or drag a box to include. Shift-click to exclude. Scroll to zoom.",
  brush: "Drag to add to the mask. Hold Shift to erase.",
  eraser: "Drag to remove from the mask.",
  pan: "Drag to pan. Scroll to zoom.",
};

const canvas = getElement("canvas");
const brushSlider = getElement("brush-size");

let drag = null; // { start, previous, isPanning, isExcluding, target } in screen pixels

const getDistance = (first, second) => Math.hypot(first[0] - second[0], first[1] - second[1]);

const roundPoint = point => point.map(value => Math.round(value * 10) / 10);

function getPointerPosition(event) {
  const { left, top } = canvas.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

/** Return the object and frame that an edit on the canvas applies to: those that the user sees. */
function getEditTarget() {
  seekTo(state.displayed.frame);
  if (!getObject(state.selectedId)) addObject();
  selectObject(state.selectedId);
  updateState({ showMasks: true });
  return { object: state.selectedId, frame: getFrameName(state.frame) };
}

function isInsideFrame(position) {
  const point = convertToFrame(position);
  return getDistance(point, clampToFrame(point)) === 0;
}

function submitPoint(position, exclude) {
  if (!isInsideFrame(position)) return;
  const point = roundPoint(convertToFrame(position));
  submitEdit({ kind: "add_point", ...getEditTarget(), point, exclude, crop: getZoomedRegion() });
}

/** Remove the selected object's point under `position`, or else select the mask there. */
function pickAt(position) {
  const prompt = findOnFrame(state.session.prompts, state.selectedId);
  const getScreenDistance = point => getDistance(convertToScreen(point), position);
  const [point] = [...(prompt?.points ?? []), ...(prompt?.exclude ?? [])]
    .filter(candidate => getScreenDistance(candidate) <= getMarkerRadius())
    .sort((first, second) => getScreenDistance(first) - getScreenDistance(second));
  if (point) return submitEdit({ kind: "remove_point", ...getEditTarget(), point });
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  const mask = state.displayed.masks.findLast(({ path }) => context.isPointInPath(path, ...convertToFrame(position), "evenodd"));
  if (mask) selectObject(mask.object);
}

/** Return the box between two screen positions. A thin drag gives a thin box. */
function computeBox(start, end) {
  const corners = [start, end].map(position => clampToFrame(convertToFrame(position)));
  const [[left, right], [top, bottom]] = [state.video.width, state.video.height].map((frameSize, axis) => {
    const [low, high] = corners.map(corner => Math.round(corner[axis])).sort((first, second) => first - second);
    const size = Math.max(high - low, MIN_BOX_SIZE);
    const boxStart = clamp(Math.round((low + high - size) / 2), 0, frameSize - size);
    return [boxStart, boxStart + size];
  });
  return [left, top, right, bottom];
}

function startDrag(event) {
  if (!state.displayed || drag) return;
  // This also commits a name that is being typed, before the edit is queued.
  canvas.focus({ focusVisible: false });
  event.preventDefault();
  const position = getPointerPosition(event);
  updateState({ keyboardCursor: null });
  if (event.ctrlKey || event.metaKey) return pickAt(position);
  canvas.setPointerCapture(event.pointerId);
  drag = {
    start: position,
    previous: position,
    isPanning: state.tool === "pan" || event.button === MIDDLE_BUTTON || event.altKey,
    isExcluding: event.shiftKey || event.button === RIGHT_BUTTON,
  };
  if (drag.isPanning) return;
  seekTo(state.displayed.frame);
  if (state.tool !== "click") updateState({ gesture: createStroke(position, drag.isExcluding) });
}

function createStroke(position, isExcluding) {
  const radius = state.brushSize / 2 / state.view.scale;
  const erase = isExcluding || state.tool === "eraser";
  return { kind: "paint", ...getEditTarget(), points: [roundPoint(convertToFrame(position))], radius, erase };
}

function continueDrag(event) {
  const position = getPointerPosition(event);
  if (drag?.isPanning) {
    panBy(position[0] - drag.previous[0], position[1] - drag.previous[1]);
    drag.previous = position;
  } else if (state.gesture?.kind === "paint") {
    const points = [...state.gesture.points, roundPoint(convertToFrame(position))];
    updateState({ gesture: { ...state.gesture, points } });
  } else if (drag && (state.gesture || getDistance(drag.start, position) > DRAG_THRESHOLD)) {
    const gesture = state.gesture ?? { kind: drag.isExcluding ? "erase_box" : "set_box", ...getEditTarget() };
    updateState({ gesture: { ...gesture, box: computeBox(drag.start, position) } });
  }
  if (state.tool !== "click") updateState({ pointer: position });
}

function finishDrag() {
  if (state.gesture) submitEdit(state.gesture);
  else if (drag && !drag.isPanning) submitPoint(drag.start, drag.isExcluding);
  cancelDrag();
}

export function cancelDrag() {
  drag = null;
  updateState({ gesture: null });
}

/** Move the keyboard cursor by a number of steps, panning when it reaches the canvas edge. */
export function moveKeyboardCursor(stepsX, stepsY) {
  canvas.focus();
  const [x, y] = state.keyboardCursor ?? getCanvasCenter();
  const target = [x + stepsX * KEYBOARD_CURSOR_STEP, y + stepsY * KEYBOARD_CURSOR_STEP];
  const keyboardCursor = [clamp(target[0], 0, canvas.clientWidth), clamp(target[1], 0, canvas.clientHeight)];
  if (getDistance(target, keyboardCursor) > 0) panBy(keyboardCursor[0] - target[0], keyboardCursor[1] - target[1]);
  updateState({ keyboardCursor });
}

export function applyToolAtKeyboardCursor(isExcluding) {
  if (!state.keyboardCursor || !state.displayed) return showMessage("Move the keyboard cursor with I, J, K and L first.");
  if (state.tool === "click") submitPoint(state.keyboardCursor, isExcluding);
  else if (state.tool !== "pan") submitEdit(createStroke(state.keyboardCursor, isExcluding));
}

export function changeBrushSize(delta) {
  updateState({ brushSize: clamp(state.brushSize + delta, Number(brushSlider.min), Number(brushSlider.max)) });
}

function renderToolbar() {
  for (const button of document.querySelectorAll("button[data-tool]")) {
    button.ariaPressed = button.dataset.tool === state.tool;
  }
  canvas.dataset.tool = state.tool;
  canvas.dataset.keyboardCursor = Boolean(state.keyboardCursor);
  brushSlider.value = state.brushSize;
  getElement("brush-control").hidden = !["brush", "eraser"].includes(state.tool);
  getElement("tool-hint").textContent = TOOL_HINTS[state.tool];
  getElement("toggle-masks").ariaPressed = state.showMasks;
  getElement("zoom-level").textContent = `${Math.round(100 * state.view.scale)}%`;
}

function zoomWithWheel(event) {
  event.preventDefault();
  // A trackpad pinch arrives as a wheel event with ctrlKey and small deltas.
  const exponent = -event.deltaY * (event.ctrlKey ? 0.01 : 0.002);
  zoomBy(Math.exp(clamp(exponent, -0.5, 0.5)), getPointerPosition(event));
}

export function setUpTools() {
  canvas.addEventListener("pointerdown", startDrag);
  canvas.addEventListener("pointermove", continueDrag);
  canvas.addEventListener("pointerup", finishDrag);
  canvas.addEventListener("pointercancel", cancelDrag);
  canvas.addEventListener("pointerleave", () => updateState({ pointer: null }));
  canvas.addEventListener("contextmenu", event => event.preventDefault());
  canvas.addEventListener("wheel", zoomWithWheel, { passive: false });
  canvas.addEventListener("keyup", event => event.key === "Tab" && moveKeyboardCursor(0, 0));
  canvas.addEventListener("blur", () => updateState({ keyboardCursor: null }));
  brushSlider.addEventListener("input", () => updateState({ brushSize: brushSlider.valueAsNumber }));
  subscribe(["tool", "brushSize", "showMasks", "view", "keyboardCursor"], renderToolbar);
}
