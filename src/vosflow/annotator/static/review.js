// The list of flagged events, and navigation through it.

import { createElement, formatCount, getElement, updateChildren } from "./dom.js";
import { seekTo } from "./player.js";
import { getObject, getObjectColor, selectObject, showMessage, state, subscribe } from "./store.js";
import { formatFrameRange } from "./timeline.js";
import { revealSelectedObject } from "./viewport.js";

const eventList = getElement("event-list");

let currentEvent = null;

/** Order events by first frame, then by object, as the server lists them. */
const compareEvents = (first, second) => first.first_frame - second.first_frame || first.object - second.object;

const isCurrent = event => currentEvent !== null && compareEvents(event, currentEvent) === 0;

function goToEvent(event) {
  currentEvent = event;
  selectObject(event.object);
  seekTo(event.first_frame);
  revealSelectedObject();
  renderCurrentEvent();
  eventList.querySelector("[aria-current=true]").scrollIntoView({ block: "nearest" });
  const { name } = getObject(event.object);
  showMessage(`${/^\d+$/.test(name) ? `Object ${name}` : name}, ${formatFrameRange(event)}: ${event.reason}`);
}

/** Go to the next (`step` 1) or previous (`step` -1) uncorrected event, wrapping at the ends. */
export function goToAdjacentEvent(step) {
  const events = state.session.events.filter(event => !event.is_corrected);
  if (!events.length) return showMessage("No flagged event is left.");
  // While the user inspects an event's frames, other events that start within them are not skipped.
  const isInspecting = currentEvent?.first_frame <= state.frame && state.frame <= currentEvent?.last_frame;
  const position = isInspecting ? currentEvent : { first_frame: state.frame, object: 0 };
  const ordered = step > 0 ? events : events.toReversed();
  goToEvent(ordered.find(event => compareEvents(event, position) * step > 0) ?? ordered[0]);
}

function createItem(event) {
  const title = createElement(
    "span",
    { className: "event-title" },
    createElement("span", { className: "object-id" }, event.object),
    createElement("span", { className: "object-name" }, event.name),
    createElement("span", { className: "object-status" }, event.is_corrected ? "edited" : event.status),
  );
  const frames = createElement("span", { className: "event-frames" }, formatFrameRange(event));
  const reason = createElement("span", { className: "event-reason" }, event.reason);
  // Previous and Next reach every event, so the list adds no tab stops.
  const button = createElement("button", { tabIndex: -1, onclick: () => goToEvent(event) }, title, frames, reason);
  button.style.setProperty("--object-color", getObjectColor(event.object));
  return createElement("li", {}, button);
}

function renderCurrentEvent() {
  state.session.events.forEach((event, index) => {
    const button = eventList.children[index].firstChild;
    if (button.ariaCurrent !== String(isCurrent(event))) button.ariaCurrent = isCurrent(event);
  });
}

function formatSummary(openCount) {
  if (!state.session.has_result) return "After a run, the moments worth checking are listed here.";
  if (!state.session.events.length) return "Nothing was flagged. Play the video to check the masks.";
  return `${formatCount(openCount, "flagged event")} to check`;
}

function renderEvents() {
  const { events } = state.session;
  const openCount = events.filter(event => !event.is_corrected).length;
  getElement("review-summary").textContent = formatSummary(openCount);
  getElement("next-event").disabled = getElement("previous-event").disabled = !openCount;
  updateChildren(eventList, events.map(event => ({ ...event, name: getObject(event.object).name })), createItem);
  renderCurrentEvent();
}

export function setUpReview() {
  subscribe(["session"], renderEvents);
}
