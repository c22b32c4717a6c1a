// Every command with its keys. Buttons, key handling and the shortcut list all use this table.

import { createElement, getElement } from "./dom.js";
import {
  addObject, deleteObject, selectAdjacentObject, startRenaming, submitFrameEdit, toggleAbsent, toggleHidden, toggleSwap,
} from "./objects.js";
import { seekTo, togglePlayback } from "./player.js";
import { goToAdjacentEvent } from "./review.js";
import { cancelRun, startRun } from "./run.js";
import { state, updateState } from "./store.js";
import { discardPendingEdit, submitEdit } from "./sync.js";
import { goToAdjacentMarker } from "./timeline.js";
import { applyToolAtKeyboardCursor, cancelDrag, changeBrushSize, moveKeyboardCursor } from "./tools.js";
import { fitView, zoomBy, zoomToBox } from "./viewport.js";

const ZOOM_FACTOR = 1.5;
const KEY_NAMES = { " ": "Space", ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", "=": "+" };

const withSelection = action => () => state.selectedId !== null && action(state.selectedId);

function undoEdit() {
  if (state.isOnline) submitEdit({ kind: "undo" });
  else if (state.pendingEdits.length) discardPendingEdit();
}

function zoomToObject(objectId) {
  const mask = state.displayed?.masks.find(candidate => candidate.object === objectId);
  if (mask) zoomToBox(mask.box);
}

// Each command is [description, keys, action]. Mouse gestures have no action.
const COMMAND_GROUPS = {
  Mouse: {
    includePoint: ["Include a point", ["Click"]],
    excludePoint: ["Exclude a point", ["Shift+click", "Right-click"]],
    drawBox: ["Start a new mask from a box", ["Drag"]],
    eraseBox: ["Erase a box from the mask", ["Shift+drag"]],
    pick: ["Remove a point, or select a mask", ["Ctrl+click"]],
    zoom: ["Zoom the frame", ["Scroll"]],
    pan: ["Pan", ["Middle-drag", "Alt+drag"]],
    zoomTimeline: ["Zoom the timeline", ["Ctrl+scroll"]],
  },
  Navigation: {
    togglePlayback: ["Play or pause", ["Space"], togglePlayback],
    stepBackward: ["Previous frame", ["←"], () => seekTo(state.frame - 1)],
    stepForward: ["Next frame", ["→"], () => seekTo(state.frame + 1)],
    skipBackward: ["Back 10 frames", ["Shift+←"], () => seekTo(state.frame - 10)],
    skipForward: ["Forward 10 frames", ["Shift+→"], () => seekTo(state.frame + 10)],
    goToStart: ["First frame", ["Home"], () => seekTo(0)],
    goToEnd: ["Last frame", ["End"], () => seekTo(Infinity)],
    goToPreviousPrompt: ["Previous prompt", [","], () => goToAdjacentMarker(-1)],
    goToNextPrompt: ["Next prompt", ["."], () => goToAdjacentMarker(1)],
    goToPreviousEvent: ["Previous flagged event", ["Shift+N"], () => goToAdjacentEvent(-1)],
    goToNextEvent: ["Next flagged event", ["N"], () => goToAdjacentEvent(1)],
  },
  Objects: {
    addObject: ["Add an object", ["O"], addObject],
    selectPrevious: ["Select the previous object", ["Shift+↑"], () => selectAdjacentObject(-1)],
    selectNext: ["Select the next object", ["Shift+↓"], () => selectAdjacentObject(1)],
    renameObject: ["Rename", ["F2"], withSelection(startRenaming)],
    toggleHidden: ["Hide or show", ["H"], withSelection(toggleHidden)],
    deleteObject: ["Delete the object", ["Shift+Delete"], withSelection(deleteObject)],
    toggleAbsent: ["Mark absent on this frame", ["A"], withSelection(toggleAbsent)],
    clearPrompt: ["Clear its prompt on this frame", ["Delete"], withSelection(() => submitFrameEdit({ kind: "clear_prompt" }))],
    toggleSwap: ["Swap identities from this frame", ["S"], withSelection(toggleSwap)],
  },
  Tools: {
    useClickTool: ["Click and box", ["C"], () => updateState({ tool: "click" })],
    useBrushTool: ["Brush", ["B"], () => updateState({ tool: "brush" })],
    useEraserTool: ["Eraser", ["E"], () => updateState({ tool: "eraser" })],
    usePanTool: ["Pan", ["P"], () => updateState({ tool: "pan" })],
    shrinkBrush: ["Smaller brush", ["["], () => changeBrushSize(-4)],
    growBrush: ["Larger brush", ["]"], () => changeBrushSize(4)],
    cancelDrag: ["Cancel a drag", ["Escape"], cancelDrag],
  },
  View: {
    zoomIn: ["Zoom in", ["+"], () => zoomBy(ZOOM_FACTOR, state.keyboardCursor ?? undefined)],
    zoomOut: ["Zoom out", ["-"], () => zoomBy(1 / ZOOM_FACTOR, state.keyboardCursor ?? undefined)],
    fitView: ["Fit to the window", ["F"], fitView],
    zoomToObject: ["Zoom to the object", ["Z"], withSelection(zoomToObject)],
    toggleMasks: ["Hide or show all masks", ["M"], () => updateState({ showMasks: !state.showMasks })],
  },
  "Keyboard cursor": {
    moveCursorUp: ["Up", ["I"], () => moveKeyboardCursor(0, -1)],
    moveCursorLeft: ["Left", ["J"], () => moveKeyboardCursor(-1, 0)],
    moveCursorDown: ["Down", ["K"], () => moveKeyboardCursor(0, 1)],
    moveCursorRight: ["Right", ["L"], () => moveKeyboardCursor(1, 0)],
    includeAtCursor: ["Include or paint", ["Enter"], () => applyToolAtKeyboardCursor(false)],
    excludeAtCursor: ["Exclude or erase", ["Shift+Enter"], () => applyToolAtKeyboardCursor(true)],
  },
  Session: {
    undo: ["Undo", ["Ctrl+Z"], undoEdit],
    redo: ["Redo", ["Ctrl+Shift+Z", "Ctrl+Y"], () => submitEdit({ kind: "redo" })],
    startRun: ["Run", ["Ctrl+Enter"], startRun],
    cancelRun: ["Cancel the run", [], cancelRun],
    showShortcuts: ["List the shortcuts", ["?"], () => getElement("shortcuts").showModal()],
  },
};

const COMMANDS = Object.fromEntries(
  Object.values(COMMAND_GROUPS)
    .flatMap(Object.entries)
    .map(([name, [description, keys, action]]) => [name, { description, keys, action }]),
);

function formatKeyEvent(event) {
  const key = KEY_NAMES[event.key] ?? (event.key.length === 1 ? event.key.toUpperCase() : event.key);
  // For a symbol such as "?", Shift is only how the keyboard layout produces it.
  const isSymbol = /^[^a-z ]$/i.test(event.key);
  const modifiers = [(event.ctrlKey || event.metaKey) && "Ctrl", event.altKey && "Alt", event.shiftKey && !isSymbol && "Shift"];
  return [...modifiers.filter(Boolean), key].join("+");
}

/** Return whether the focused control has its own meaning for the key. */
function isHandledByControl(target, key) {
  if (getElement("shortcuts").open || target.matches("input:not([type=range])")) return true;
  if (target.matches("select")) return ["↑", "↓", "Alt+↑", "Alt+↓", "Home", "End", "Space", "Enter"].includes(key);
  if (target.matches("input")) return ["←", "→", "Home", "End"].includes(key);
  return target.matches("button, a") && ["Space", "Enter"].includes(key);
}

const focusCanvas = () => getElement("canvas").focus({ focusVisible: false });

function handleKeyDown(event) {
  const key = formatKeyEvent(event);
  if (event.target.matches("input") && ["Enter", "Escape"].includes(key) && !event.isComposing) {
    if (key === "Escape" && event.target.type === "text") event.target.value = event.target.defaultValue;
    return focusCanvas();
  }
  const command = Object.values(COMMANDS).find(({ keys }) => keys.includes(key));
  if (!command || isHandledByControl(event.target, key)) return;
  event.preventDefault();
  command.action();
}

function handleClick(event) {
  const control = event.target.closest("button, input[type=range]");
  // After a mouse click the focus returns to the canvas, so that Space and the arrows act on frames.
  if (control && event.detail > 0 && !control.closest("dialog")) focusCanvas();
  COMMANDS[control?.dataset.command]?.action();
}

function createShortcutGroup([title, commands]) {
  const entries = Object.values(commands)
    .filter(([, keys]) => keys.length)
    .map(([description, keys]) => {
      const keyElements = keys.map(key => createElement("kbd", {}, key));
      return createElement("div", {}, createElement("dt", {}, description), createElement("dd", {}, ...keyElements));
    });
  return createElement("section", {}, createElement("h3", {}, title), createElement("dl", {}, ...entries));
}

export function setUpCommands() {
  addEventListener("keydown", handleKeyDown);
  addEventListener("click", handleClick);
  for (const button of document.querySelectorAll("[data-command]")) {
    const { description, keys } = COMMANDS[button.dataset.command];
    button.title = keys.length ? `${description} (${keys[0]})` : description;
  }
  getElement("shortcut-groups").append(...Object.entries(COMMAND_GROUPS).map(createShortcutGroup));
}
