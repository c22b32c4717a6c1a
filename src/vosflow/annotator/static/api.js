// HTTP requests. Paths are relative to the page's URL, which contains the secret token.

/** The server received the request and refused it. Any other error means it is unreachable. */
export class RequestError extends Error {}

async function sendRequest(path, options) {
  const response = await fetch(path, options);
  if (!response.ok) throw new RequestError(await response.text());
  return response;
}

export async function getJson(path) {
  return (await sendRequest(path)).json();
}

export async function postJson(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return (await sendRequest(path, { method: "POST", headers, body: JSON.stringify(body) })).json();
}

export async function getImage(path) {
  return createImageBitmap(await (await sendRequest(path)).blob());
}

/**
 * Return the server's revisions, once it has proved that it knows the token.
 * The token is not sent, since another program may listen on the port after the server stops.
 */
export async function getHeartbeat() {
  const nonce = crypto.randomUUID();
  const heartbeat = await getJson(`/heartbeat?nonce=${nonce}`);
  const encoder = new TextEncoder();
  const token = encoder.encode(location.pathname.split("/")[1]);
  const key = await crypto.subtle.importKey("raw", token, { name: "HMAC", hash: "SHA-256" }, false, ["verify"]);
  if (!(await crypto.subtle.verify("HMAC", key, new Uint8Array(heartbeat.proof), encoder.encode(nonce)))) {
    throw new Error("Another server is listening on this port.");
  }
  return heartbeat;
}
