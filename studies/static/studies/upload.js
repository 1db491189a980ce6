// Sends dropped or chosen files in batches, then opens the upload's preview.

import { byId, call, csrfToken, reason } from "./api.js";

const BATCH_FILES = 50;
const BATCH_BYTES = 50e6;
const form = byId("upload");
const chosen = new Map(); // by path

const sizeOf = (entries) => entries.reduce((sum, [, file]) => sum + file.size, 0);

function add(path, file) {
  // Two different files may share a name. Both must reach the server, which reports the clash.
  const known = chosen.get(path);
  const same = known?.size === file.size && known?.lastModified === file.lastModified;
  chosen.set(known && !same ? `${chosen.size}/${path}` : path, file);
  byId("chosen").textContent = `${chosen.size} file${chosen.size > 1 ? "s" : ""} ready`;
}

async function addEntry(entry) {
  if (entry.isFile) return add(entry.fullPath.slice(1), await new Promise((...settle) => entry.file(...settle)));
  const reader = entry.createReader();
  for (let children; (children = await new Promise((...settle) => reader.readEntries(...settle))).length; ) {
    for (const child of children) await addEntry(child);
  }
}

function* batches() {
  let batch = [];
  for (const entry of chosen) {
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
    request.onloadend = () => resolve({ ok: request.status === 200, status: request.status, data: request.response ?? {} });
    request.send(body);
  });
}

function checked(reply) {
  if (!reply.ok) throw new Error(reason(reply));
  return reply.data;
}

async function upload() {
  if (!chosen.size) throw new Error("Drop or choose some files first.");
  const { site, borders, mask_frame } = Object.fromEntries(new FormData(form));
  const { id, url } = checked(await call(form.dataset.url, { site, borders, mask_frame }));
  const bar = Object.assign(byId("sent"), { hidden: false, value: 0, max: sizeOf([...chosen]) || 1 });
  let sent = 0;
  for (const batch of batches()) {
    checked(await send(`${form.dataset.url}${id}/files/`, batch, (loaded) => (bar.value = sent + loaded)));
    sent += sizeOf(batch);
  }
  checked(await call(`${form.dataset.url}${id}/preview/`, {}));
  location.assign(url);
}

function complain(error) {
  Object.assign(byId("problem"), { hidden: false, textContent: error.message });
}

byId("files").addEventListener("change", ({ target }) => [...target.files].forEach((file) => add(file.name, file)));
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    byId("drop").classList.toggle("over", type === "dragover");
  });
}
document.addEventListener("drop", ({ dataTransfer }) => {
  for (const item of [...dataTransfer.items].filter((item) => item.kind === "file")) {
    const entry = item.webkitGetAsEntry();
    if (entry) addEntry(entry).catch(complain);
    else add(item.getAsFile().name, item.getAsFile());
  }
});
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const button = form.querySelector("button");
  button.disabled = byId("problem").hidden = true;
  await upload().catch((error) => {
    complain(error);
    button.disabled = false;
  });
});
