// Draws the frame, the masks, the prompts and the cursor.

import { clamp, getElement } from "./dom.js";
import { getFrameName, getObject, getObjectColor, isVisible, state, subscribe } from "./store.js";
import { convertToScreen } from "./viewport.js";

const EXCLUDE_COLOR = "#ff5d52";
const HALO_COLOR = "#000b";
const SMALL_MASK_SIZE = 24; // screen pixels; a thick outline would cover a smaller mask
const MAX_LABEL_LENGTH = 24;

const canvas = getElement("canvas");
const context = canvas.getContext("2d");

let isScheduled = false;

/** The radius in screen pixels of a point's ring, which clears an 8-pixel object. */
export const getMarkerRadius = () => clamp(7 * state.view.scale + 3, 10, 18);

/** A lighter shade, which stays visible on an object of the mask's own color. */
const getLightColor = objectId => `color-mix(in srgb, ${getObjectColor(objectId)} 55%, white)`;

function strokeWithHalo(path, color, lineWidth = 1.5) {
  Object.assign(context, { strokeStyle: HALO_COLOR, lineWidth: lineWidth + 1.25, lineJoin: "bevel" });
  context.stroke(path);
  Object.assign(context, { strokeStyle: color, lineWidth });
  context.stroke(path);
}

function createCircle([x, y], radius) {
  const path = new Path2D();
  path.arc(x, y, radius, 0, 2 * Math.PI);
  return path;
}

function drawMask({ object, path, box }) {
  const { scale, left, top } = state.view;
  const screenPath = new Path2D();
  screenPath.addPath(path, new DOMMatrix([scale, 0, 0, scale, left, top]));
  const isSelected = object === state.selectedId;
  Object.assign(context, { fillStyle: getObjectColor(object), globalAlpha: isSelected ? 0.42 : 0.3 });
  context.fill(screenPath, "evenodd");
  context.globalAlpha = 1;
  const isSmall = Math.max(box[2] - box[0], box[3] - box[1]) * scale < SMALL_MASK_SIZE;
  if (!isSmall) return strokeWithHalo(screenPath, getLightColor(object), isSelected ? 2 : 1.25);
  Object.assign(context, { strokeStyle: getObjectColor(object), lineWidth: 1 });
  context.stroke(screenPath);
}

function drawLabel({ object, box }, fontSize) {
  const name = getObject(object)?.name ?? "";
  const text = name.length > MAX_LABEL_LENGTH ? `${name.slice(0, MAX_LABEL_LENGTH)}…` : name;
  const [left, top] = convertToScreen(box.slice(0, 2));
  const [right, bottom] = convertToScreen(box.slice(2));
  const width = context.measureText(text).width + fontSize * 0.8;
  const height = fontSize * 1.5;
  const gap = Math.max(4, getMarkerRadius() + 8 - (bottom - top) / 2);
  const labelTop = top - gap - height >= 0 ? top - gap - height : bottom + gap;
  const isSelected = object === state.selectedId;
  context.fillStyle = isSelected ? getLightColor(object) : HALO_COLOR;
  context.beginPath();
  context.roundRect((left + right - width) / 2, labelTop, width, height, 4);
  context.fill();
  context.fillStyle = isSelected ? "black" : getLightColor(object);
  context.fillText(text, (left + right) / 2, labelTop + height / 2 + 1);
}

/** Draw a hollow ring with a plus or minus badge on its rim, leaving the clicked pixels visible. */
function drawPoint(point, isExcluded, objectId) {
  const [x, y] = convertToScreen(point);
  const radius = getMarkerRadius();
  strokeWithHalo(createCircle([x, y], radius), isExcluded ? EXCLUDE_COLOR : "white");
  const [badgeX, badgeY] = [x + radius * 0.95, y - radius * 0.95];
  context.fillStyle = isExcluded ? "black" : getObjectColor(objectId);
  context.fill(createCircle([badgeX, badgeY], 5.5));
  context.fillStyle = isExcluded ? "white" : "black";
  context.fillRect(badgeX - 3.5, badgeY - 0.75, 7, 1.5);
  if (!isExcluded) context.fillRect(badgeX - 0.75, badgeY - 3.5, 1.5, 7);
}

function drawBox(box, color) {
  const [left, top] = convertToScreen(box.slice(0, 2));
  const [right, bottom] = convertToScreen(box.slice(2));
  const path = new Path2D();
  path.rect(left - 1, top - 1, right - left + 2, bottom - top + 2);
  context.setLineDash([5, 4]);
  strokeWithHalo(path, color, 1);
  context.setLineDash([]);
}

function drawPrompt({ object, box, points, exclude }) {
  if (box) drawBox(box, getObjectColor(object));
  for (const point of points) drawPoint(point, false, object);
  for (const point of exclude) drawPoint(point, true, object);
}

function drawStroke({ object, points, radius, erase }) {
  context.save();
  Object.assign(context, { lineCap: "round", lineJoin: "round", globalAlpha: 0.5 });
  context.strokeStyle = erase ? "black" : getObjectColor(object);
  context.lineWidth = 2 * radius * state.view.scale;
  context.beginPath();
  for (const point of [points[0], ...points]) context.lineTo(...convertToScreen(point));
  context.stroke();
  context.restore();
}

/** Draw an edit whose effect the displayed masks do not show yet. */
function drawEdit(edit) {
  if (edit.kind === "add_point") drawPoint(edit.point, edit.exclude, edit.object);
  if (edit.kind === "set_box") drawBox(edit.box, getObjectColor(edit.object));
  if (edit.kind === "erase_box") drawBox(edit.box, EXCLUDE_COLOR);
  if (edit.kind === "paint") drawStroke(edit);
}

function drawCursors() {
  if (state.pointer && ["brush", "eraser"].includes(state.tool)) {
    strokeWithHalo(createCircle(state.pointer, state.brushSize / 2), "white", 1);
  }
  if (state.keyboardCursor) {
    const [x, y] = state.keyboardCursor;
    strokeWithHalo(new Path2D(`M${x - 16} ${y}h11m10 0h11M${x} ${y - 16}v11m0 10v11`), "white");
  }
}

function drawAnnotations(frame, masks) {
  const visibleMasks = masks.filter(mask => isVisible(mask.object));
  visibleMasks.forEach(drawMask);
  const fontSize = 0.92 * parseFloat(getComputedStyle(canvas).fontSize);
  context.font = `600 ${fontSize}px ${getComputedStyle(canvas).fontFamily}`;
  Object.assign(context, { textAlign: "center", textBaseline: "middle" });
  const prompt = state.session.prompts.find(item => item.frame === frame && item.object === state.selectedId);
  if (prompt && isVisible(prompt.object) && !state.isPlaying) drawPrompt(prompt);
  for (const mask of visibleMasks) drawLabel(mask, fontSize);
}

function drawCanvas() {
  isScheduled = false;
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map(size => Math.round(size * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  context.reset();
  if (!state.displayed) return;
  const { frame, image, masks } = state.displayed;
  const { scale, left, top } = state.view;
  context.scale(devicePixelRatio, devicePixelRatio);
  context.imageSmoothingEnabled = scale < 4;
  context.drawImage(image, left, top, state.video.width * scale, state.video.height * scale);
  if (state.showMasks) drawAnnotations(frame, masks);
  const edits = [...state.savedEdits, ...state.pendingEdits, state.gesture];
  edits.filter(edit => edit?.frame === getFrameName(frame)).forEach(drawEdit);
  drawCursors();
  canvas.ariaBusy = frame !== state.frame || state.isPredicting || edits.some(Boolean);
  canvas.dataset.frame = frame;
}

function scheduleDraw() {
  if (!isScheduled) requestAnimationFrame(drawCanvas);
  isScheduled = true;
  canvas.ariaBusy = true;
}

export function setUpRenderer() {
  const contentKeys = ["frame", "displayed", "session", "pendingEdits", "savedEdits", "isPredicting"];
  const viewKeys = ["view", "selectedId", "hiddenIds", "showMasks"];
  const cursorKeys = ["gesture", "pointer", "keyboardCursor", "tool", "brushSize"];
  subscribe([...contentKeys, ...viewKeys, ...cursorKeys], scheduleDraw);
}
