// Sends the chosen files in batches, then opens the upload's preview. After a break it goes on where it was.

import { byId, call, csrfToken, reason, unreachable } from "./api.js";
import { chosen, counted, listen } from "./chooser.js";

const BATCH_FILES = 50;
const BATCH_BYTES = 50e6;
const PAUSES = [1, 2, 4, 8, 15, 30, 30, 30]; // seconds before each further try
const form = byId("upload");
const arrived = new Set(JSON.parse(byId("arrived")?.textContent ?? "[]"));

const sizeOf = (entries) => entries.reduce((sum, [, file]) => sum + file.size, 0);

function* batches(entries) {
  let batch = [];
  for (const entry of entries) {
    batch.push(entry);
    if (batch.length >= BATCH_FILES || sizeOf(batch) >= BATCH_BYTES) yield batch.splice(0);
  }
  if (batch.length) yield batch;
}

/** XMLHttpRequest, because fetch does not report an upload's progress. */
function send(url, batch, onProgress) {
  const body = new FormData();
  for (const [path, file] of batch) {
    body.append("files", file);
    body.append("paths", path);
  }
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open("POST", url);
    request.responseType = "json";
    request.setRequestHeader("X-CSRFToken", csrfToken());
    request.upload.onprogress = (event) => onProgress(event.loaded);
    request.onloadend = () =>
      resolve({ ok: request.status === 200, status: request.status, data: request.response ?? {} });
    request.send(body);
  });
}

function complain(error) {
  Object.assign(byId("problem"), { hidden: false, textContent: error.message });
}

/** The server passes over files that it has already, so a request can be repeated. */
async function persistently(request) {
  let reply = await request();
  for (const seconds of PAUSES) {
    if (!unreachable(reply)) break;
    complain(new Error("The connection is broken. Trying again…"));
    await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
    reply = await request();
  }
  byId("problem").hidden = true;
  return reply;
}

function checked(reply) {
  if (!reply.ok)
    throw new Error(`${reason(reply)}${arrived.size ? " What has arrived is kept: try again to go on." : ""}`);
  return reply.data;
}

async function upload() {
  await counted();
  if (!chosen.size) throw new Error("Drop or choose some files first.");
  const settings = Object.fromEntries(new FormData(form));
  form.dataset.id ??= checked(await persistently(() => call(form.dataset.url, settings))).id;
  for (const field of form.querySelectorAll("[name]")) field.disabled = true;
  const address = `${form.dataset.url}${form.dataset.id}/`;
  const left = () => [...chosen].filter(([path]) => !arrived.has(path));
  while (left().length) {
    // more may be dropped meanwhile
    const bar = Object.assign(byId("sent"), { hidden: false, max: sizeOf([...chosen]) || 1 });
    let sent = bar.max - sizeOf(left());
    for (const batch of batches(left())) {
      checked(await persistently(() => send(`${address}files/`, batch, (loaded) => (bar.value = sent + loaded))));
      batch.forEach(([path]) => arrived.add(path));
      sent += sizeOf(batch);
    }
    await counted();
  }
  const reply = await persistently(() => call(`${address}preview/`, {}));
  const hadBegun = reply.status === 409; // its first answer was lost
  location.assign(checked(hadBegun ? await call(address) : reply).url);
}

listen(complain);
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  byId("send").disabled = byId("problem").hidden = true;
  await upload().catch((error) => {
    complain(error);
    byId("send").disabled = false;
  });
});
