// What happened on one frame: each object's status, and the candidate masks with their outcomes.

/** Returns the frame's candidates. `number` matches the labels in the event images. */
function getFrameCandidates(video, frame) {
  const columns = video.candidates;
  if (!columns) return [];
  const findObject = id => video.objects.find(object => object.id === id);
  const firstRow = findLowerBound(columns.frame, frame);
  const candidates = [];
  for (let row = firstRow; columns.frame[row] === frame; row++) {
    const verdict = columns.verdicts[columns.verdict[row]];
    const isSelected = columns.assigned[row] !== 0;
    const template = REPORT.verdicts[verdict] ?? `${isSelected ? "Selected" : "Rejected"}: ${verdict}.`;
    const scores = Object.fromEntries(REPORT.scores.map(([name]) => [name, columns.scores[name][row]]));
    candidates.push({
      number: row - firstRow + 1,
      isSelected,
      object: findObject(columns.assigned[row] || columns.object[row]),
      box: columns.box.slice(4 * row, 4 * row + 4),
      template,
      outcome: template.replace(/\{(\w+)\}/g, (_, name) => formatScore(scores[name])),
      scores,
    });
  }
  return candidates;
}

function createCandidateTable(candidates) {
  if (!candidates.length) return createElement("p", { class: "note" }, "The detector proposed no mask on this frame.");
  const rows = candidates.map(({ number, isSelected, object, template, outcome, scores }) => {
    const scoreCells = Object.entries(scores).map(([name, value]) =>
      createElement("td", { class: template.includes(`{${name}}`) ? "decisive" : "" }, formatScore(value)),
    );
    const textCells = [`#${number}`, createObjectLabel(object), outcome].map(cell => createElement("td", { class: "text" }, cell));
    return createElement("tr", { class: isSelected ? "selected" : "rejected" }, textCells, scoreCells);
  });
  const textTitles = ["Candidate", "Object", "Outcome"].map(title => [title, { class: "text" }]);
  const scoreTitles = REPORT.scores.map(([, [title, description]]) => [title, { title: description }]);
  return createTable([...textTitles, ...scoreTitles], rows);
}

/** Returns a table with a row for every object, including those without a mask. */
function createStatusTable(video, frame) {
  const isScored = video.objects.some(object => object.accuracy);
  const activeEvents = video.events.filter(event => event.first_frame <= frame && frame <= event.last_frame);
  const rows = video.objects.map(object => {
    const [status] = object.segments.find(([, , end]) => frame < end);
    const event = activeEvents.find(({ objects }) => objects.some(({ id }) => id === object.id));
    const scores = isScored ? [object.confidence[frame], object.accuracy?.[frame]] : [object.confidence[frame]];
    const isExplainedByEvent = event?.status === status || event?.status === REPORT.lowAccuracyStatus;
    const context = event ? ` Part of the “${event.status}” event on ${formatFrameRange(event)}.` : "";
    const explanation = isExplainedByEvent ? event.reason : STATUSES.get(status).description + context;
    return createElement(
      "tr",
      { class: event ? "flagged" : "" },
      createElement("td", { class: "text" }, createObjectLabel(object)),
      createElement("td", { class: "text" }, createStatusLabel(status)),
      scores.map(score => createElement("td", {}, formatScore(score))),
      createElement("td", { class: "text explanation" }, explanation),
    );
  });
  const titles = [
    ["Object", { class: "text" }],
    ["Status", { class: "text" }],
    ["Confidence", { title: "How likely the mask and its identity are to be right, from 0 to 1." }],
    ...(isScored ? [["J&F", { title: "Agreement with the ground truth, from 0 to 1." }]] : []),
    ["On this frame", { class: "text" }],
  ];
  return createTable(titles, rows);
}

/** Returns the drawing over the player: exact outlines on an event's key frame, otherwise boxes. */
function createFrameLayer(video, frame, candidates, hasOverlay) {
  const images = video.events.filter(event => event.key_frame === frame && event.image).map(event => event.image);
  const isInOverlay = role => hasOverlay && (role === "selected" || role === "other");
  const outlines = images.flatMap(image => image.outlines).filter(({ role }) => !isInOverlay(role));
  for (const { number, isSelected, object, box: [left, top, right, bottom] } of candidates) {
    const [role, label] = isSelected ? ["selected", object.name] : ["rejected", `#${number}`];
    if (!isInOverlay(role) && !outlines.some(outline => outline.label === label)) {
      const path = `M${left} ${top}H${right}V${bottom}H${left}Z`;
      outlines.push({ role, label, path, color: object.color, anchor: [left, isSelected ? top : bottom] });
    }
  }
  const background = hasOverlay ? [] : images.map(createEventImageElement);
  return createOutlineLayer([0, 0, video.shape[1], video.shape[0]], outlines, 1 / 50, ...background);
}
