// The page's state. `session` and `run` mirror the server; the other keys are local to this tab.

export const state = {
  video: null,
  session: null,
  run: null,
  isOnline: true,
  pendingEdits: [], // not yet acknowledged by the server, oldest first
  savedEdits: [], // acknowledged, but not yet reflected in `displayed.masks`
  frame: 0, // the requested frame index
  displayed: null, // { frame, image, masks } on the canvas
  isPlaying: false,
  isPredicting: false,
  selectedId: null,
  hiddenIds: [],
  showMasks: true,
  tool: "click",
  brushSize: 24, // diameter in screen pixels
  view: null, // { scale, left, top }: screen position = frame position * scale + (left, top)
  gesture: null, // the edit that the current drag would submit
  pointer: null, // [x, y] in screen pixels, while over the canvas
  keyboardCursor: null, // [x, y] in screen pixels
  message: null,
};

const subscribers = [];

/** Call `callback` now, and whenever one of `keys` changes. */
export function subscribe(keys, callback) {
  subscribers.push({ keys, callback });
  callback();
}

export function updateState(patch) {
  const changedKeys = Object.keys(patch).filter(key => state[key] !== patch[key]);
  Object.assign(state, patch);
  for (const { keys, callback } of subscribers) {
    if (keys.some(key => changedKeys.includes(key))) callback();
  }
}

export const showMessage = text => updateState({ message: { text, level: "info" } });

export const showError = error => updateState({ message: { text: error.message, level: "error" } });

/** Return the server's objects, followed by those whose creation is still pending. */
export function listObjects() {
  const pendingObjects = state.pendingEdits
    .filter(edit => edit.kind === "add_object")
    .map(edit => ({ id: edit.object, name: `object ${edit.object}`, class_name: null, segments: [] }));
  return [...state.session.objects, ...pendingObjects];
}

export const getObject = objectId => listObjects().find(object => object.id === objectId);

export const getObjectColor = objectId => state.video.colors[objectId];

export const getFrameName = frame => state.video.frame_names[frame];

export const isVisible = objectId => !state.hiddenIds.includes(objectId);

/** Return the item of `session.prompts` or `session.absences` for an object on the current frame. */
export const findOnFrame = (items, objectId) =>
  items.find(item => item.object === objectId && item.frame === state.frame);

/** Select an object and show it, since the next edit applies to it. */
export function selectObject(objectId) {
  const hiddenIds = isVisible(objectId) ? state.hiddenIds : state.hiddenIds.filter(id => id !== objectId);
  updateState({ selectedId: objectId, hiddenIds });
}
