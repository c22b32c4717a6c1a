// The entry point: loads the server's state, then sets up each part of the page.

import { getJson } from "./api.js";
import { setUpCommands } from "./commands.js";
import { setUpObjects } from "./objects.js";
import { setUpPlayer } from "./player.js";
import { setUpRenderer } from "./renderer.js";
import { setUpReview } from "./review.js";
import { setUpRun } from "./run.js";
import { setUpStatus } from "./status.js";
import { showMessage, state, subscribe, updateState } from "./store.js";
import { startSync } from "./sync.js";
import { setUpTimeline } from "./timeline.js";
import { setUpTools } from "./tools.js";
import { setUpViewport } from "./viewport.js";

const [video, session, run] = await Promise.all(["video", "session", "run"].map(getJson));
updateState({ video, session, run });

// A reload keeps the frame and the selected object.
const positionKey = `position ${video.revision}`;
const position = JSON.parse(sessionStorage.getItem(positionKey));
updateState(position ?? { selectedId: session.objects[0]?.id ?? null });
subscribe(["frame", "selectedId"], () => {
  sessionStorage.setItem(positionKey, JSON.stringify({ frame: state.frame, selectedId: state.selectedId }));
});

setUpViewport();
setUpCommands();
setUpStatus();
setUpObjects();
setUpTools();
setUpTimeline();
setUpReview();
setUpRun();
setUpRenderer();
setUpPlayer();
if (session.notice) showMessage(session.notice);
startSync();
