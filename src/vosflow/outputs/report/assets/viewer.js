// The section of one video: the player, and everything that follows its current frame.

const MIN_RANGE_FRAMES = 8;

/** Replaces a panel's table. The panel only grows, so that the page below it does not jump during playback. */
function replaceTable(panel, table) {
  panel.replaceChildren(table);
  panel.style.minHeight = `${panel.getBoundingClientRect().height}px`;
}

class VideoViewer {
  video = null;
  frame = 0;
  range = { start: 0, end: 1 };
  hasOverlay = false;
  #player = getById("overlay");

  constructor() {
    const player = this.#player;
    player.onerror = () => this.#setOverlayAvailable(false);
    player.onplay = () => {
      getById("play").textContent = "Pause";
      this.#followPlayback();
    };
    player.onpause = () => {
      getById("play").textContent = "Play";
      // A pause that seekToFrame requested has set the frame already.
      if (!player.seeking) this.#setFrame(this.#getPlayerFrame());
    };
    getById("play").onclick = getById("player").onclick = () => this.togglePlayback();
    getById("frame").oninput = event => this.seekToFrame(event.target.valueAsNumber);
    getById("playback-rate").onchange = event => {
      player.playbackRate = player.defaultPlaybackRate = Number(event.target.value);
    };
    getById("previous-event").onclick = () => this.seekToAdjacentEvent(-1);
    getById("next-event").onclick = () => this.seekToAdjacentEvent(1);
    getById("zoom-in").onclick = () => this.zoomRange(1 / 4);
    getById("zoom-out").onclick = () => this.zoomRange(4);
    getById("event-list").ontoggle = () => this.#renderEventList();
  }

  /** Shows a video, on the key frame of its most severe event. */
  openVideo({ name, links }, video) {
    this.video = video;
    this.range = { start: 0, end: video.times.length };
    const mostSevere = video.events.toSorted((first, second) => second.severity - first.severity)[0];
    this.frame = mostSevere?.key_frame ?? 0;
    getById("viewer").hidden = false;
    getById("viewer").style.setProperty("--aspect-ratio", video.shape[1] / video.shape[0]);
    for (const id of ["frame-status", "candidates"]) getById(id).style.minHeight = "";
    getById("video-name").textContent = name;
    const linkElements = links.map(([label, href]) => createElement("a", { href }, label));
    getById("video-links").replaceChildren(...linkElements);
    getById("frame").max = video.times.length - 1;
    getById("candidates-panel").hidden = !video.candidates;
    getById("motion").hidden = !this.#hasMotion;
    const overlayUrl = new Map(links).get("Overlay");
    if (overlayUrl) this.#player.src = overlayUrl;
    else this.#player.removeAttribute("src");
    this.#player.load();
    getById("play").textContent = "Play";
    this.#renderLegends();
    this.#renderEvents();
    this.#renderCharts();
    this.#setOverlayAvailable(Boolean(overlayUrl));
    this.seekToFrame(this.frame);
  }

  seekToFrame(requestedFrame) {
    const { times } = this.video;
    const frame = clampValue(requestedFrame, 0, times.length - 1);
    this.#player.pause();
    // Just after the frame's timestamp, so that rounding cannot select the previous frame.
    const offset = Math.min(((times[frame + 1] ?? Infinity) - times[frame]) / 2, 0.002);
    if (this.hasOverlay) this.#player.currentTime = times[frame] - times[0] + offset;
    this.#setFrame(frame);
  }

  /** `direction` is 1 or -1. Events that share a key frame are visited once. */
  seekToAdjacentEvent(direction) {
    const keyFrames = this.video.events.map(event => event.key_frame).sort((first, second) => first - second);
    const frame = direction > 0 ? keyFrames.find(key => key > this.frame) : keyFrames.findLast(key => key < this.frame);
    if (keyFrames.length) this.seekToFrame(frame ?? keyFrames.at(direction > 0 ? 0 : -1));
  }

  togglePlayback() {
    if (!this.hasOverlay) return;
    // The promise is rejected if a seek pauses the player first, which needs no handling.
    if (this.#player.paused) this.#player.play().catch(() => {});
    else this.#player.pause();
  }

  /** Multiplies the length of the visible range by `factor`, and centers it on the current frame. */
  zoomRange(factor) {
    const frameCount = this.video.times.length;
    const requestedLength = Math.round((this.range.end - this.range.start) * factor);
    const length = Math.min(Math.max(requestedLength, MIN_RANGE_FRAMES), frameCount);
    const start = clampValue(this.frame - (length >> 1), 0, frameCount - length);
    this.range = { start, end: start + length };
    this.#renderCharts();
    this.#renderFrame();
  }

  get #hasMotion() {
    return this.video.objects.some(object => object.x);
  }

  #getPlayerFrame() {
    const { times } = this.video;
    return Math.max(findLowerBound(times, times[0] + this.#player.currentTime + 1e-4) - 1, 0);
  }

  #followPlayback() {
    if (this.#player.paused) return;
    if (this.#getPlayerFrame() !== this.frame) this.#setFrame(this.#getPlayerFrame());
    requestAnimationFrame(() => this.#followPlayback());
  }

  #setOverlayAvailable(isAvailable) {
    this.hasOverlay = isAvailable;
    getById("overlay-note").hidden = isAvailable;
    getById("play").disabled = getById("playback-rate").disabled = !isAvailable;
    this.#renderFrame();
  }

  #setFrame(frame) {
    this.frame = frame;
    if (frame < this.range.start || frame >= this.range.end) this.zoomRange(1);
    else this.#renderFrame();
  }

  #selectEvent(event) {
    this.seekToFrame(event.key_frame);
    getById("video-name").scrollIntoView();
  }

  #renderLegends() {
    const { objects } = this.video;
    const statuses = new Set(objects.flatMap(object => object.segments.map(([status]) => status)));
    const curves = [["confidence", "confidence"], ...(objects.some(object => object.accuracy) ? [["accuracy", "J&F"]] : [])];
    getById("legend").replaceChildren(
      ...[...STATUSES.keys()].filter(status => statuses.has(status)).map(createStatusLabel),
      ...curves.map(([name, label]) => createElement("span", {}, createElement("i", { class: `line ${name}` }), label)),
    );
    getById("object-legend").replaceChildren(...objects.map(createObjectLabel));
  }

  #renderEvents() {
    const { events } = this.video;
    const cards = events.filter(event => event.image).map(event =>
      createEventCard(event, () => this.#selectEvent(event), ...createEventExplanation(this.video, event)),
    );
    const isPartial = cards.length < events.length;
    const title = isPartial ? `The ${cards.length} most severe events` : "Events";
    getById("events-title").textContent = events.length ? title : "Nothing was flagged in this video";
    getById("events").replaceChildren(...cards);
    getById("outline-legend").hidden = getById("previous-event").disabled = getById("next-event").disabled = !events.length;
    getById("event-list").hidden = !isPartial;
    getById("event-list").querySelector("summary").textContent = `All ${events.length.toLocaleString("en")} events`;
    this.#renderEventList();
  }

  #renderEventList() {
    const details = getById("event-list");
    const tables = details.open ? [createEventTable(this.video.events, event => this.#selectEvent(event))] : [];
    details.querySelector("div").replaceChildren(...tables);
  }

  #renderCharts() {
    const { video, range } = this;
    const onSeek = frame => this.seekToFrame(frame);
    getById("timelines").replaceChildren(
      createElement("div", { class: "timeline axis" }, createElement("span"), createTimeAxis(video.times, range)),
      createEventTimeline(video.events, range, onSeek),
      ...video.objects.map(object => createTimeline(object, range, onSeek)),
    );
    getById("zoom-out").disabled = range.end - range.start === video.times.length;
    if (!this.#hasMotion) return;
    getById("trajectories").replaceChildren(createTrajectoryPlot(video, range));
    getById("speed-title").textContent = `Speed (${video.lengthUnit}/s)`;
    getById("speed").replaceChildren(...createSpeedPlot(video, range, onSeek));
  }

  #renderFrame() {
    const { video, frame } = this;
    const candidates = getFrameCandidates(video, frame);
    for (const playhead of document.getElementsByClassName("playhead")) {
      playhead.style.left = `${100 * getFraction(frame + 0.5, this.range)}%`;
    }
    getById("frame").value = frame;
    getById("position").textContent = `${formatTime(video.times[frame])} · frame ${video.frameNames[frame]}`;
    const layers = this.#player.paused ? [createFrameLayer(video, frame, candidates, this.hasOverlay)] : [];
    getById("frame-layer").replaceChildren(...layers);
    replaceTable(getById("frame-status"), createStatusTable(video, frame));
    getById("candidates-title").textContent = `Candidate masks on frame ${video.frameNames[frame]}`;
    replaceTable(getById("candidates"), createCandidateTable(candidates));
    if (this.#hasMotion) getById("positions").replaceChildren(...createPositionMarkers(video, frame));
  }
}
