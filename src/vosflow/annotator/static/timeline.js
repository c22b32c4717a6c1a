// The transport bar, the time scale and one timeline per object. Frames are spaced evenly.

import { clamp, createElement, formatTime, getElement, setIcon, updateChildren } from "./dom.js";
import { seekTo } from "./player.js";
import { getFrameName, getObjectColor, selectObject, showMessage, state, subscribe } from "./store.js";

const TICK_INTERVALS_SECONDS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600];
const MIN_TICK_SPACING = 90; // screen pixels
const MAX_FRAME_WIDTH = 12; // screen pixels, at the highest timeline zoom

const timeline = getElement("timeline");
const ruler = getElement("ruler");
const rowContainer = getElement("timeline-rows");
const playhead = getElement("playhead");
const frameInput = getElement("frame-name");

let zoom = 1;

const getFrameCount = () => state.video.frame_names.length;

const convertToPercent = frames => `${(100 * frames) / getFrameCount()}%`;

export function formatFrameRange({ first_frame: first, last_frame: last }) {
  return first === last ? `frame ${getFrameName(first)}` : `frames ${getFrameName(first)}–${getFrameName(last)}`;
}

function createRange(className, range) {
  const title = `${range.status}, ${formatFrameRange(range)}`;
  const element = createElement("i", { className, title, dataset: { status: range.status } });
  element.style.left = convertToPercent(range.first_frame);
  element.style.width = convertToPercent(range.last_frame - range.first_frame + 1);
  return element;
}

function createMarker(kind, { frame }) {
  const title = `${kind} on frame ${getFrameName(frame)}`;
  const element = createElement("i", { className: `marker ${kind}`, title, dataset: { frame } });
  element.style.left = convertToPercent(frame + 0.5);
  return element;
}

/** Return the prompts, absences and swaps of an object, by marker kind. */
function getMarkedItems(objectId) {
  const { prompts, absences, swaps } = state.session;
  return {
    prompt: prompts.filter(prompt => prompt.object === objectId),
    absence: absences.filter(absence => absence.object === objectId),
    swap: swaps.filter(swap => swap.objects.includes(objectId)),
  };
}

function createRow({ id, name }) {
  const label = createElement("span", { className: "timeline-label", title: name }, name);
  const track = createElement("div", { className: "track" });
  const row = createElement("div", { className: "timeline-row", dataset: { object: id } }, label, track);
  row.style.setProperty("--object-color", getObjectColor(id));
  return row;
}

function renderTrack(track, object) {
  const events = state.session.events.filter(event => event.object === object.id && !event.is_corrected);
  const items = [
    ...object.segments.map(segment => ["segment", segment]),
    ...events.map(event => ["event-flag", event]),
    ...Object.entries(getMarkedItems(object.id)).flatMap(([kind, marked]) => marked.map(item => [kind, item])),
  ];
  updateChildren(track, items, ([kind, item]) => ("frame" in item ? createMarker : createRange)(kind, item));
}

function renderRows() {
  const { objects } = state.session;
  updateChildren(rowContainer, objects.map(({ id, name }) => ({ id, name })), createRow);
  objects.forEach((object, index) => renderTrack(rowContainer.children[index].lastChild, object));
}

function renderSelection() {
  for (const row of rowContainer.children) row.dataset.selected = Number(row.dataset.object) === state.selectedId;
}

function renderRuler() {
  const { times } = state.video;
  const secondsPerTick = ((times.at(-1) - times[0]) * MIN_TICK_SPACING) / ruler.clientWidth;
  const interval = TICK_INTERVALS_SECONDS.find(candidate => candidate >= secondsPerTick) ?? secondsPerTick;
  const ticks = [];
  let frame = 0;
  for (let index = Math.ceil(times[0] / interval); index * interval <= times.at(-1); index++) {
    const time = index * interval;
    while (times[frame + 1] < time) frame++;
    const fraction = (time - times[frame]) / (times[frame + 1] - times[frame]) || 0;
    const tick = createElement("span", { className: "tick" }, formatTime(time, interval < 1 ? 1 : 0));
    tick.style.left = convertToPercent(frame + fraction + 0.5);
    ticks.push(tick);
  }
  ruler.replaceChildren(...ticks);
}

function renderPosition() {
  const { frame, isPlaying, video } = state;
  frameInput.value = frameInput.defaultValue = getFrameName(frame);
  getElement("frame-time").textContent = `${formatTime(video.times[frame], 2)} / ${formatTime(video.times.at(-1), 2)}`;
  Object.assign(ruler, { ariaValueMax: getFrameCount() - 1, ariaValueNow: frame, ariaValueText: `Frame ${getFrameName(frame)}` });
  getElement("play").ariaLabel = isPlaying ? "Pause" : "Play";
  setIcon(getElement("play"), isPlaying ? "pause" : "play");
  playhead.style.left = convertToPercent(frame + 0.5);
  if (zoom === 1) return;
  const visibleWidth = timeline.clientWidth - playhead.parentElement.offsetLeft;
  const offset = playhead.offsetLeft - timeline.scrollLeft;
  if (offset < 0 || offset > visibleWidth) timeline.scrollLeft = playhead.offsetLeft - visibleWidth / 2;
}

/** Go to the selected object's next (`step` 1) or previous (`step` -1) prompt, absence or swap. */
export function goToAdjacentMarker(step) {
  const [frame] = Object.values(getMarkedItems(state.selectedId))
    .flatMap(items => items.map(item => item.frame))
    .filter(candidate => (candidate - state.frame) * step > 0)
    .sort((first, second) => (first - second) * step);
  if (frame !== undefined) seekTo(frame);
}

function getTrackFraction(event) {
  const { left, width } = ruler.getBoundingClientRect();
  return (event.clientX - left) / width;
}

const seekToPointer = event => seekTo(Math.floor(getTrackFraction(event) * getFrameCount()));

function startScrubbing(event) {
  const objectId = event.target.closest("[data-object]")?.dataset.object;
  if (objectId) selectObject(Number(objectId));
  if (!event.target.closest(".track")) return;
  ruler.setPointerCapture(event.pointerId);
  if (event.target.matches(".marker")) seekTo(Number(event.target.dataset.frame));
  else seekToPointer(event);
}

function zoomTimeline(event) {
  if (!event.ctrlKey) return;
  event.preventDefault();
  const fraction = getTrackFraction(event);
  const previousWidth = ruler.clientWidth;
  const maxZoom = Math.max(1, (getFrameCount() * MAX_FRAME_WIDTH) / timeline.clientWidth);
  zoom = clamp(zoom * Math.exp(-event.deltaY * 0.004), 1, maxZoom);
  const scrollLeft = timeline.scrollLeft;
  timeline.style.setProperty("--timeline-zoom", zoom);
  timeline.scrollLeft = scrollLeft + fraction * (ruler.clientWidth - previousWidth);
}

/** Go to the frame of the typed name or, where names are numbers, to the nearest one. */
function seekToTypedFrame() {
  const text = frameInput.value.trim();
  const distances = state.video.frame_names.map(name => (name === text ? -1 : Math.abs(name - (text || NaN))));
  const minimum = distances.reduce((best, distance) => (distance < best ? distance : best), Infinity);
  if (minimum === Infinity) showMessage(`No frame is named ${text}.`);
  else seekTo(distances.indexOf(minimum));
  renderPosition();
}

export function setUpTimeline() {
  timeline.addEventListener("pointerdown", startScrubbing);
  timeline.addEventListener("wheel", zoomTimeline, { passive: false });
  ruler.addEventListener("pointermove", event => ruler.hasPointerCapture(event.pointerId) && seekToPointer(event));
  frameInput.addEventListener("change", seekToTypedFrame);
  new ResizeObserver(renderRuler).observe(ruler);
  subscribe(["session"], renderRows);
  subscribe(["session", "selectedId"], renderSelection);
  subscribe(["selectedId"], () => rowContainer.querySelector("[data-selected=true] span")?.scrollIntoView({ block: "nearest" }));
  subscribe(["frame", "isPlaying"], renderPosition);
}
