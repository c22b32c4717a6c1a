// Event cards, the table of all events, and mask outlines over an image.

// In order of preference: the lines, relative to its own, to which a label moves to avoid another.
const LABEL_LINE_OFFSETS = [0, -1, 1, -2, 2];
const labelContext = Object.assign(new OffscreenCanvas(1, 1).getContext("2d"), { font: "600 100px system-ui, sans-serif" });

/** Returns the width of a label as a multiple of its font size. */
const measureLabelWidth = text => labelContext.measureText(text).width / 100;

function formatFrameRange(event) {
  const count = event.last_frame - event.first_frame + 1;
  return count === 1 ? `frame ${event.first_name}` : `frames ${event.first_name}–${event.last_name}`;
}

/** Returns an SVG that shows the frame region `box`, with `outlines` and their labels on `children`. */
function createOutlineLayer(box, outlines, fontFraction, ...children) {
  const [left, top, right, bottom] = box;
  const fontSize = Math.max(right - left, 1.6 * (bottom - top)) * fontFraction;
  // Contours pass through pixel centers.
  const transform = "translate(.5 .5)";
  const paths = outlines.flatMap(({ role, path: d, color }) => [
    createSvgElement("path", { class: "outline halo", d, transform }),
    createSvgElement("path", { class: "outline", "data-role": role, d, color, transform }),
  ]);
  const labelPositions = [];
  const labels = outlines.filter(outline => outline.label).reverse().map(({ role, label, color, anchor }) => {
    const text = label.length > 26 ? `${label.slice(0, 25)}…` : label;
    const width = measureLabelWidth(text) * fontSize;
    const x = clampValue(anchor[0], left + 0.3 * fontSize, Math.max(right - width - 0.3 * fontSize, left));
    const baseline = anchor[1] + (["rejected", "ground truth"].includes(role) ? 1 : -0.4) * fontSize;
    const baselines = LABEL_LINE_OFFSETS.map(offset => clampValue(baseline + 1.2 * offset * fontSize, top + fontSize, bottom - 0.4 * fontSize));
    const neighbors = labelPositions.filter(other => x < other.x + other.width + fontSize / 2 && other.x < x + width + fontSize / 2);
    const y = baselines.find(candidate => neighbors.every(other => Math.abs(other.y - candidate) > fontSize)) ?? baselines[0];
    labelPositions.push({ x, y, width });
    return createSvgElement("text", { x, y, fill: role === "ground truth" ? "white" : color, "font-size": fontSize, "stroke-width": fontSize / 4 }, text);
  });
  const viewBox = `${left} ${top} ${right - left} ${bottom - top}`;
  return createSvgElement("svg", { viewBox, "aria-hidden": true }, children, paths, labels);
}

function createEventImageElement({ url, box: [left, top, right, bottom] }) {
  const attributes = { href: url, x: left, y: top, width: right - left, height: bottom - top, preserveAspectRatio: "none" };
  return url ? createSvgElement("image", attributes) : null;
}

/** `details` are elements that follow the event's objects, status and frames. */
function createEventCard(event, onSelect, ...details) {
  const { box, outlines } = event.image;
  return createElement(
    "button",
    { class: "card", click: onSelect, title: event.reason },
    createOutlineLayer(box, outlines, 1 / 24, createEventImageElement(event.image)),
    createElement("span", { class: "title" }, event.objects.map(createObjectLabel), createStatusLabel(event.status)),
    createElement("span", { class: "note" }, `${formatTime(event.time)} · `, createElement("span", { class: "frames" }, formatFrameRange(event))),
    details,
  );
}

/** Returns the event's key frame and reason, and the outcome of each rejected mask that its image shows. */
function createEventExplanation(video, event) {
  const labels = event.image.outlines.filter(({ role }) => role === "rejected").map(({ label }) => label);
  const outcomes = getFrameCandidates(video, event.key_frame)
    .filter(({ number }) => labels.includes(`#${number}`))
    .map(({ number, outcome }) => createElement("span", { class: "note" }, `#${number} ${outcome}`));
  const keyFrameName = video.frameNames[event.key_frame];
  const reason = event.first_frame === event.last_frame ? event.reason : `Frame ${keyFrameName}: ${event.reason}`;
  return [createElement("span", {}, reason), ...outcomes];
}

function createTable(titles, rows) {
  const headers = titles.map(([title, attributes]) => createElement("th", attributes, title));
  return createElement("table", {}, createElement("thead", {}, createElement("tr", {}, headers)), createElement("tbody", {}, rows));
}

function createEventTable(events, onSelect) {
  const rows = events.map(event => {
    const link = createElement("button", { class: "link", click: () => onSelect(event) }, formatTime(event.time));
    const cells = [link, formatFrameRange(event), event.objects.map(createObjectLabel), createStatusLabel(event.status), event.reason];
    return createElement("tr", {}, cells.map(cell => createElement("td", { class: "text" }, cell)));
  });
  return createTable(["Time", "Frames", "Object", "Status", "Reason"].map(title => [title, { class: "text" }]), rows);
}
