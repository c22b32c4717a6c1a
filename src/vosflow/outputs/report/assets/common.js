// DOM construction, formatting and data loading. Text is always inserted as text nodes.

const REPORT = JSON.parse(document.getElementById("report-data").textContent);
const STATUSES = new Map(REPORT.statuses);
const getById = id => document.getElementById(id);

function fillElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(child => child !== null && child !== undefined));
  return element;
}

/** An attribute whose value is a function is registered as the listener of that event. */
function createElement(tag, attributes = {}, ...children) {
  return fillElement(document.createElement(tag), attributes, children);
}

function createSvgElement(tag, attributes = {}, ...children) {
  return fillElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const clampValue = (value, min, max) => Math.min(Math.max(value, min), max);
const formatScore = value => (value === null || value === undefined ? "–" : value.toFixed(2));

/** Formats seconds as m:ss, with the decimals that `resolution` (in seconds) needs. */
function formatTime(seconds, resolution = 0.01) {
  const decimals = clampValue(Math.ceil(-Math.log10(resolution) - 1e-9), 0, 3);
  const rounded = Number(seconds.toFixed(decimals));
  const remainder = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return `${Math.floor(rounded / 60)}:${remainder}`;
}

/** Returns the index of the first item of `sortedValues` that is not below `value`. */
function findLowerBound(sortedValues, value) {
  let low = 0, high = sortedValues.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sortedValues[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

function createObjectLabel({ id, name, color }) {
  const text = name === String(id) ? `object ${id}` : name;
  return createElement("span", { class: "object", title: text }, createElement("i", { style: `background: ${color}` }), text);
}

function createStatusLabel(status) {
  const title = STATUSES.get(status)?.description ?? "";
  return createElement("span", { class: "status", title }, createElement("i", { "data-status": status }), status);
}

/** Called by report/<video>.js, since a page opened from disk may load scripts but not fetch. */
function registerVideoData(payload) {
  document.currentScript.payload = payload;
}

function loadPayload(url) {
  return new Promise((resolve, reject) => {
    const script = createElement("script", {
      src: url,
      load: () => resolve(script.payload),
      error: () => reject(new Error(`${decodeURIComponent(url)} is missing. Open the report from the run's directory.`)),
    });
    document.head.append(script);
  });
}

/** Returns a video's data, from the page if it is embedded and otherwise from its script. */
async function loadVideoData(index) {
  const payload = getById(`video-data-${index}`)?.textContent ?? (await loadPayload(REPORT.videos[index].data));
  const binary = atob(payload);
  const bytes = new Uint8Array(binary.length);
  for (let offset = 0; offset < bytes.length; offset++) bytes[offset] = binary.charCodeAt(offset);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}
