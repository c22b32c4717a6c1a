// The table of videos, keyboard shortcuts, and links of the form #video=<name>&frame=<index>.

const viewer = new VideoViewer();
const videoRows = [...getById("videos").querySelectorAll("tbody tr")];
let requestedIndex = -1;
let openIndex = -1;

async function showVideo(index, frame = null) {
  requestedIndex = index;
  try {
    const video = index === openIndex ? viewer.video : await loadVideoData(index);
    if (index !== requestedIndex) return;
    if (index !== openIndex) viewer.openVideo(REPORT.videos[index], video);
    if (frame !== null) viewer.seekToFrame(frame);
    openIndex = index;
    getById("load-error").hidden = true;
  } catch (error) {
    if (index !== requestedIndex) return;
    openIndex = -1;
    getById("overlay").pause();
    getById("viewer").hidden = true;
    Object.assign(getById("load-error"), { hidden: false, textContent: error.message });
  }
  for (const row of videoRows) row.setAttribute("aria-current", Number(row.dataset.index) === index);
}

async function showLinkedVideo() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const index = REPORT.videos.findIndex(video => video.name === parameters.get("video"));
  const frame = Number.parseInt(parameters.get("frame"), 10);
  await showVideo(Math.max(index, 0), Number.isNaN(frame) ? null : frame);
  if (index < 0) return;
  getById(openIndex < 0 ? "load-error" : "video-name").scrollIntoView();
  getById("video-name").focus({ preventScroll: true });
}

/** Unlike following a link, this also works if the address has these parameters already. */
function navigateToVideo(parameters) {
  history.pushState(null, "", `#${new URLSearchParams(parameters)}`);
  showLinkedVideo();
}

function sortVideoRows(header) {
  const column = header.cellIndex;
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const collator = new Intl.Collator("en", { numeric: true });
  const compareValues = column === 0 ? collator.compare : (first, second) => first - second;
  videoRows.sort((first, second) => sign * compareValues(first.cells[column].dataset.value, second.cells[column].dataset.value));
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  getById("videos").tBodies[0].append(...videoRows);
}

const SHORTCUTS = new Map([
  [" ", () => viewer.togglePlayback()],
  ["arrowleft", () => viewer.seekToFrame(viewer.frame - 1)],
  ["arrowright", () => viewer.seekToFrame(viewer.frame + 1)],
  ["p", () => viewer.seekToAdjacentEvent(-1)],
  ["n", () => viewer.seekToAdjacentEvent(1)],
  ["+", () => viewer.zoomRange(1 / 4)],
  ["=", () => viewer.zoomRange(1 / 4)],
  ["-", () => viewer.zoomRange(4)],
]);

function handleShortcut(event) {
  const action = SHORTCUTS.get(event.key.toLowerCase());
  const consumingElements = event.key === " " ? "#filter, select, button, summary" : "#filter, select";
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (!action || openIndex < 0 || hasModifier || event.target.matches(consumingElements)) return;
  event.preventDefault();
  action();
}

for (const button of getById("videos").querySelectorAll("th button")) {
  button.onclick = () => sortVideoRows(button.parentElement);
}
for (const row of videoRows) {
  row.onclick = event => {
    if (event.target.closest(".links") || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    navigateToVideo({ video: REPORT.videos[row.dataset.index].name });
  };
}
getById("filter").oninput = event => {
  const text = event.target.value.toLowerCase();
  for (const row of videoRows) row.hidden = !REPORT.videos[row.dataset.index].name.toLowerCase().includes(text);
};
getById("top-events").append(
  ...REPORT.topEvents.map(([video, event]) =>
    createEventCard(event, () => navigateToVideo({ video, frame: event.key_frame }), createElement("span", { class: "link" }, video)),
  ),
);
if (REPORT.videos.length) {
  addEventListener("keydown", handleShortcut);
  addEventListener("hashchange", showLinkedVideo);
  showLinkedVideo();
}
