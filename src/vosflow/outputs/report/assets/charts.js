// Timelines, the speed plot and the trajectory plot. A `range` is {start, end} in frames, end exclusive.

const CHART_WIDTH = 1000;
const MAX_TRAJECTORY_POINTS = 5000;
const TIME_STEPS = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600];

const getFraction = (frame, range) => (frame - range.start) / (range.end - range.start);

/** Returns the smallest of 1, 2 and 5 times a power of ten that is not below `value`. */
function roundUpToTick(value) {
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * [1, 2, 5, 10].find(factor => factor * magnitude >= value);
}

function createTimeAxis(times, range) {
  const [firstTime, lastTime] = [times[range.start], times[range.end - 1]];
  const minStep = (lastTime - firstTime) / 7;
  const step = TIME_STEPS.find(candidate => candidate >= minStep) ?? roundUpToTick(minStep);
  const ticks = [];
  for (let index = Math.ceil(firstTime / step); index * step <= lastTime; index++) {
    const time = index * step;
    const next = clampValue(findLowerBound(times, time), 0, times.length - 1);
    const interval = next ? times[next] - times[next - 1] : 0;
    const frame = interval ? next - (times[next] - time) / interval : next;
    const style = `left: ${100 * getFraction(frame + 0.5, range)}%`;
    ticks.push(createElement("span", { style }, formatTime(time, step)));
  }
  return createElement("div", { class: "time-axis", "aria-hidden": true }, ticks);
}

/** Returns SVG path data for per-frame `values`, with `reduce` applied to frames that share a column. */
function computeSeriesPath(values, range, maxValue, reduce) {
  const step = Math.ceil((range.end - range.start) / CHART_WIDTH);
  const toY = value => (100 - (100 * value) / maxValue).toFixed(1);
  let path = "", isConnected = false;
  for (let frame = range.start; frame < range.end; frame += step) {
    const column = values.slice(frame, Math.min(frame + step, range.end)).filter(value => value !== null);
    if (column.length) {
      const x = (CHART_WIDTH * getFraction(frame + step / 2, range)).toFixed(1);
      path += `${isConnected ? "L" : "M"}${x} ${toY(reduce(...column))}h0`;
    }
    isConnected = column.length > 0;
  }
  return path;
}

/** Returns one path for each status. Flagged statuses are drawn last, so that none is hidden. */
function createStatusPaths(segments, range) {
  const intervalsByStatus = new Map([...STATUSES.keys()].map(status => [status, []]));
  for (const [status, first, end] of segments) {
    if (end <= range.start || first >= range.end) continue;
    const left = CHART_WIDTH * getFraction(first, range);
    const right = Math.max(CHART_WIDTH * getFraction(end, range), left + (STATUSES.get(status).emphasized ? 3 : 0));
    const intervals = intervalsByStatus.get(status);
    if (intervals.length && left <= intervals.at(-1)[1] + 0.5) intervals.at(-1)[1] = Math.max(right, intervals.at(-1)[1]);
    else intervals.push([left, right]);
  }
  return [...intervalsByStatus].filter(([, intervals]) => intervals.length).map(([status, intervals]) => {
    const d = intervals.map(([left, right]) => `M${left.toFixed(1)} 0H${right.toFixed(1)}V100H${left.toFixed(1)}Z`).join("");
    return createSvgElement("path", { d, "data-status": status }, createSvgElement("title", {}, status));
  });
}

/** Returns a chart over time, which calls `onSeek` with the frame under a pressed pointer. */
function createTimeChart(className, label, range, onSeek, children) {
  const seekToPointer = event => {
    if (event.buttons !== 1) return;
    const { left, width } = chart.getBoundingClientRect();
    const frame = range.start + Math.floor(((event.clientX - left) / width) * (range.end - range.start));
    onSeek(clampValue(frame, range.start, range.end - 1));
  };
  const attributes = { viewBox: `0 0 ${CHART_WIDTH} 100`, preserveAspectRatio: "none", role: "img", "aria-label": label };
  const chart = createElement(
    "div",
    { class: `time-chart ${className}`, pointerdown: seekToPointer, pointermove: seekToPointer },
    createSvgElement("svg", attributes, children),
    createElement("div", { class: "playhead" }),
  );
  return chart;
}

function createTimeline(object, range, onSeek) {
  const curves = Object.entries({ confidence: object.confidence, accuracy: object.accuracy })
    .filter(([, values]) => values)
    .map(([name, values]) => createSvgElement("path", { class: `curve ${name}`, d: computeSeriesPath(values, range, 1.1, Math.min) }));
  const children = [...createStatusPaths(object.segments, range), ...curves];
  const chart = createTimeChart("strip", `Timeline of ${object.name}`, range, onSeek, children);
  return createElement("div", { class: "timeline" }, createObjectLabel(object), chart);
}

function createEventTimeline(events, range, onSeek) {
  const segments = events.map(event => [event.status, event.first_frame, event.last_frame + 1]);
  const chart = createTimeChart("event-strip", "Timeline of events", range, onSeek, createStatusPaths(segments, range));
  return createElement("div", { class: "timeline" }, createElement("span", { class: "note" }, "Events"), chart);
}

function createSpeedPlot(video, range, onSeek) {
  let maxSpeed = 0;
  for (const object of video.objects) {
    for (let frame = range.start; frame < range.end; frame++) maxSpeed = Math.max(maxSpeed, object.speed[frame] ?? 0);
  }
  const step = roundUpToTick((maxSpeed || 1) / 5);
  const tickCount = Math.max(Math.ceil(maxSpeed / step), 1);
  const labels = [], gridLines = [];
  for (let index = 0; index <= tickCount; index++) {
    const y = 100 - (100 * index) / tickCount;
    labels.push(createElement("span", { style: `top: ${y}%` }, String(Number((index * step).toPrecision(3)))));
    gridLines.push(createSvgElement("path", { class: "grid", d: `M0 ${y}H${CHART_WIDTH}` }));
  }
  const curves = video.objects.map(object => {
    const d = computeSeriesPath(object.speed, range, step * tickCount, Math.max);
    return createSvgElement("path", { class: "curve", stroke: object.color, d }, createSvgElement("title", {}, object.name));
  });
  return [
    createElement("div", { class: "value-axis" }, labels),
    createTimeChart("speed", "Speed of each object over time", range, onSeek, [...gridLines, ...curves]),
    createElement("span"),
    createTimeAxis(video.times, range),
  ];
}

function computeTrajectoryPath(object, range) {
  const step = Math.ceil((range.end - range.start) / MAX_TRAJECTORY_POINTS);
  let path = "", isConnected = false;
  for (let frame = range.start; frame < range.end; frame++) {
    const isVisible = object.x[frame] !== null;
    if (isVisible && (!isConnected || frame % step === 0)) {
      path += `${isConnected ? "L" : "M"}${object.x[frame]} ${object.y[frame]}${isConnected ? "" : "h0"}`;
    }
    isConnected = isVisible;
  }
  return path;
}

function createTrajectoryPlot(video, range) {
  const [height, width] = video.shape;
  const attributes = { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Path of each object's centroid" };
  const paths = video.objects.map(object => {
    const d = computeTrajectoryPath(object, range);
    return createSvgElement("path", { class: "curve", stroke: object.color, d }, createSvgElement("title", {}, object.name));
  });
  return createSvgElement(
    "svg",
    attributes,
    createSvgElement("rect", { width, height, fill: "#10151f" }),
    video.background && createSvgElement("image", { href: video.background, width, height, opacity: 0.45, preserveAspectRatio: "none" }),
    paths,
    createSvgElement("g", { id: "positions" }),
  );
}

function createPositionMarkers(video, frame) {
  const r = Math.max(...video.shape) / 90;
  return video.objects
    .filter(object => object.x[frame] !== null)
    .map(object => createSvgElement("circle", { cx: object.x[frame], cy: object.y[frame], r, fill: object.color }));
}
