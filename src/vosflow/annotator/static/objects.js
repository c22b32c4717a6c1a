// The object list and the selected object's editor.

import { getElement, setIcon } from "./dom.js";
import {
  findOnFrame, getFrameName, getObject, getObjectColor, isVisible, listObjects, selectObject, showMessage, state,
  subscribe, updateState,
} from "./store.js";
import { submitEdit } from "./sync.js";

const objectList = getElement("object-list");
const nameInput = getElement("object-name");
const classInput = getElement("object-class");
const swapSelect = getElement("swap-target");

const rowsById = new Map();
let editedId = null; // the object whose values the inputs hold

export function addObject() {
  const usedIds = listObjects().map(object => object.id);
  const objectId = state.session.free_ids.find(id => !usedIds.includes(id));
  if (objectId === undefined) return showMessage("This video has the maximum number of objects.");
  submitEdit({ kind: "add_object", object: objectId });
  selectObject(objectId);
}

export function selectAdjacentObject(step) {
  const objects = listObjects();
  const index = objects.findIndex(object => object.id === state.selectedId);
  if (objects.length) selectObject(objects.at((index + step) % objects.length).id);
}

export function toggleHidden(objectId) {
  const { hiddenIds } = state;
  updateState({ hiddenIds: isVisible(objectId) ? [...hiddenIds, objectId] : hiddenIds.filter(id => id !== objectId) });
}

export const deleteObject = objectId => submitEdit({ kind: "delete_object", object: objectId });

export function startRenaming() {
  nameInput.focus();
  nameInput.select();
}

/** Submit an edit of the selected object on the current frame. */
export function submitFrameEdit(edit) {
  submitEdit({ ...edit, object: state.selectedId, frame: getFrameName(state.frame) });
}

export function toggleAbsent() {
  submitFrameEdit({ kind: findOnFrame(state.session.absences, state.selectedId) ? "clear_prompt" : "mark_absent" });
}

function isSwappedHere() {
  const objectIds = [state.selectedId, Number(swapSelect.value)];
  return state.session.swaps.some(swap => swap.frame === state.frame && objectIds.every(id => swap.objects.includes(id)));
}

export function toggleSwap() {
  if (!swapSelect.value) return showMessage("A swap needs two objects.");
  submitFrameEdit({ kind: isSwappedHere() ? "remove_swap" : "add_swap", other: Number(swapSelect.value) });
}

function createRow(objectId) {
  const row = getElement("object-row").content.firstElementChild.cloneNode(true);
  row.style.setProperty("--object-color", getObjectColor(objectId));
  row.querySelector(".object-id").textContent = objectId;
  row.querySelector(".select-object").addEventListener("click", () => selectObject(objectId));
  row.querySelector(".select-object").addEventListener("dblclick", startRenaming);
  row.querySelector(".toggle-hidden").addEventListener("click", () => toggleHidden(objectId));
  row.querySelector(".delete-object").addEventListener("click", () => deleteObject(objectId));
  return row;
}

function getStatusOnFrame(object) {
  if (findOnFrame(state.session.absences, object.id)) return "absent";
  if (findOnFrame(state.session.prompts, object.id)) return "prompt";
  if (!state.session.prompts.some(prompt => prompt.object === object.id)) return "no prompt yet";
  return object.segments.find(segment => segment.first_frame <= state.frame && state.frame <= segment.last_frame)?.status ?? "";
}

function updateRow(row, object) {
  const labelButton = (selector, label) => Object.assign(row.querySelector(selector), { ariaLabel: label, title: label });
  row.dataset.hidden = !isVisible(object.id);
  row.querySelector(".object-name").textContent = object.name;
  labelButton(".select-object", `Select ${object.name}`).ariaCurrent = object.id === state.selectedId;
  labelButton(".delete-object", `Delete ${object.name}`);
  const hideButton = labelButton(".toggle-hidden", `${isVisible(object.id) ? "Hide" : "Show"} ${object.name}`);
  setIcon(hideButton, isVisible(object.id) ? "eye" : "eye-off");
}

/** Update rows in place, so that a focused button keeps the focus. */
function renderObjectList() {
  const objects = listObjects();
  for (const [objectId, row] of rowsById) {
    if (objects.some(object => object.id === objectId)) continue;
    if (row.contains(document.activeElement)) objectList.parentElement.querySelector("button").focus();
    row.remove();
    rowsById.delete(objectId);
  }
  objects.forEach((object, index) => {
    if (!rowsById.has(object.id)) {
      rowsById.set(object.id, createRow(object.id));
      objectList.insertBefore(rowsById.get(object.id), objectList.children[index]);
    }
    updateRow(rowsById.get(object.id), object);
  });
}

function renderEditor() {
  const object = getObject(state.selectedId);
  getElement("object-editor").hidden = !object;
  if (!object) return;
  const isRenaming = state.pendingEdits.some(edit => edit.object === object.id && edit.kind.startsWith("set_"));
  for (const [input, value] of [[nameInput, object.name], [classInput, object.class_name ?? ""]]) {
    const isTyping = input === document.activeElement && input.value !== input.defaultValue;
    if (editedId !== object.id || !(isTyping || isRenaming)) Object.assign(input, { defaultValue: value, value });
  }
  editedId = object.id;
  const others = listObjects().filter(other => other.id !== object.id);
  const targetId = Number(swapSelect.value);
  swapSelect.replaceChildren(...others.map(other => new Option(other.name, other.id, false, other.id === targetId)));
  getElement("swap-controls").hidden = !others.length;
}

function renderFrameControls() {
  for (const object of listObjects()) {
    rowsById.get(object.id).querySelector(".object-status").textContent = getStatusOnFrame(object);
  }
  getElement("toggle-absent").ariaPressed = Boolean(findOnFrame(state.session.absences, state.selectedId));
  getElement("clear-prompt").disabled = !findOnFrame(state.session.prompts, state.selectedId);
  getElement("toggle-swap").textContent = isSwappedHere() ? "Remove swap" : "Swap from here";
}

function bindTextInput(input, kind) {
  input.addEventListener("change", () => submitEdit({ kind, object: editedId, text: input.value }));
}

export function setUpObjects() {
  bindTextInput(nameInput, "set_name");
  bindTextInput(classInput, "set_class");
  swapSelect.addEventListener("change", renderFrameControls);
  subscribe(["session", "pendingEdits", "selectedId", "hiddenIds"], renderObjectList);
  subscribe(["session", "pendingEdits", "selectedId"], renderEditor);
  subscribe(["session", "pendingEdits", "selectedId", "frame"], renderFrameControls);
  subscribe(["selectedId"], () => rowsById.get(state.selectedId)?.scrollIntoView({ block: "nearest" }));
}
