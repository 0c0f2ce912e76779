// Every page works without this. It keeps pages up to date, keeps what was typed when a session ends, stops a second
// click, previews a schedule, and adds "Select all" to the list of letters.

const EVERY_MS = 10_000;
const SOON_MS = 1_000;
const DRAFT = "flowwatch draft";

// --- Keeping the page up to date

// A node is only ever updated from its own counterpart, so a button never comes to act on something else.
function identity(node) {
  const key = ["id", "action", "href", "name"].map((name) => node.getAttribute?.(name)).find(Boolean);
  return `${node.nodeName} ${key ?? ""}`;
}

// A form that someone is filling in stays as it is, with its record of what they saw.
function isKept(node) {
  const isInUse = node.nodeName === "FORM" && node.querySelector("input:focus, textarea:focus, select:focus");
  return isInUse || node.hasAttribute?.("data-keep");
}

// Changes only what differs, so that the focus, selected text, ticks and open details all stay.
function update(node, fresh) {
  if (isKept(node) || node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.data = fresh.data;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || node.getAttribute(name) === fresh.getAttribute(name)) continue;
    if (fresh.hasAttribute(name)) node.setAttribute(name, fresh.getAttribute(name));
    else node.removeAttribute(name);
  }
  const unused = [...node.childNodes];
  const pairs = [...fresh.childNodes].map((wanted) => {
    const index = unused.findIndex((own) => identity(own) === identity(wanted));
    return { wanted, own: index < 0 ? null : unused.splice(index, 1)[0] };
  });
  for (const child of unused) {
    if (!isKept(child) && !child.querySelector?.("[data-keep]")) child.remove();
  }
  let place = node.firstChild;
  for (const { wanted, own } of pairs) {
    while (place && unused.includes(place)) place = place.nextSibling;
    if (own && own === place) place = place.nextSibling;
    else node.insertBefore(own ?? wanted, place);
    if (own) update(own, wanted);
  }
}

function warn(id) {
  for (const warning of document.querySelectorAll("#warnings > *")) warning.hidden = warning.id !== id;
}

async function refresh() {
  if (document.hidden) return;
  try {
    const page = document.getElementById("content").dataset.refresh;
    const reply = await fetch(page, { signal: AbortSignal.timeout(EVERY_MS) });
    if (!reply.ok) return warn(reply.status === 404 ? "gone" : "offline");
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (!fresh.getElementById("content")) return warn("logged-out");
    warn(null);
    document.title = fresh.title;
    for (const id of ["sections", "content"]) update(document.getElementById(id), fresh.getElementById(id));
  } catch {
    warn("offline");
  }
}

function refreshLater() {
  setTimeout(() => refresh().then(refreshLater), document.querySelector("[data-soon]") ? SOON_MS : EVERY_MS);
}

if (document.querySelector("[data-refresh]")) {
  refreshLater();
  document.addEventListener("visibilitychange", refresh);
}

// --- Forms

document.addEventListener("input", (event) => event.target.closest("form")?.setAttribute("data-keep", ""));

const sending = new Set();
addEventListener("pageshow", () => sending.clear());

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (sending.has(form)) return event.preventDefault();
  sending.add(form);
  // The person may stop the request, and must then be able to press again.
  setTimeout(() => sending.delete(form), EVERY_MS);
  if (document.getElementById("content")) {
    const draft = { action: form.getAttribute("action"), fields: [...new FormData(form)] };
    sessionStorage.setItem(DRAFT, JSON.stringify(draft));
  }
});

// A form that met an ended session is filled in again after the login.
function restore({ action, fields }) {
  const form = [...document.forms].find((each) => each.method === "post" && each.getAttribute("action") === action);
  if (!form) return;
  form.setAttribute("data-keep", "");
  form.closest("details")?.setAttribute("open", "");
  for (const field of form.elements) {
    const values = fields.filter(([name]) => name === field.name).map(([, value]) => value);
    if (field.type === "checkbox") field.checked = values.includes(field.value);
    else if (values.length > 0) field.value = values[0];
  }
}

if (document.getElementById("content")) {
  const draft = sessionStorage.getItem(DRAFT);
  sessionStorage.removeItem(DRAFT);
  if (draft && location.hash === "#unsent") restore(JSON.parse(draft));
}

// The schedule that a form's fields would make. What is being typed goes before what is saved or inherited.
function scheduleIn({ elements }) {
  const kinds = [elements.every, elements.cron];
  const changed = kinds.filter((field) => field.value.trim() && field.value !== field.defaultValue);
  const filled = kinds.filter((field) => field.value.trim());
  const chosen = [changed, filled, kinds].find((fields) => fields.length > 0);
  const typedIn = (field) => field.value.trim() || field.dataset.inherited || "";
  return new URLSearchParams([...chosen, elements.timezone].map((field) => [field.name, typedIn(field)]));
}

let latestPreview = 0;
document.addEventListener("input", async ({ target }) => {
  if (!["every", "cron", "timezone"].includes(target.name)) return;
  const turn = ++latestPreview;
  const reply = await fetch(`schedule?${scheduleIn(target.form)}`).catch(() => null);
  const preview = reply?.ok && !reply.redirected ? await reply.text() : "";
  if (turn === latestPreview) document.getElementById("preview").innerHTML = preview;
});

document.documentElement.classList.add("scripted");
document.addEventListener("change", ({ target }) => {
  const boxes = [...document.querySelectorAll("[type=checkbox][name=id]")];
  if (target.id === "all") for (const box of boxes) box.checked = target.checked;
  // Leaving one letter out takes back "all of them".
  if (target.name === "id" && !target.checked) {
    for (const box of document.querySelectorAll("#all, [name=every]")) box.checked = false;
  }
});
