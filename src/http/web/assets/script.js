// Every page works without this. It keeps the overview fresh, and adds "Select all" to the list of letters.

const EVERY_MS = 10_000;

// Swaps in each part that has changed, unless text in it is selected. The keyboard keeps its place.
function update(fresh) {
  document.title = fresh.title;
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (!next || next.isEqualNode(part) || (!getSelection().isCollapsed && getSelection().containsNode(part, true))) {
      continue;
    }
    const controls = (root) => [...root.querySelectorAll("a, button")];
    const target = (control) => control.getAttribute("href") ?? control.form.getAttribute("action");
    const focused = controls(part).find((control) => control === document.activeElement);
    part.replaceWith(next);
    if (focused) {
      controls(next)
        .find((control) => target(control) === target(focused))
        ?.focus({ preventScroll: true });
    }
  }
}

async function refresh() {
  if (document.hidden) return;
  const offline = document.getElementById("offline");
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(EVERY_MS) });
    offline.hidden = reply.ok;
    if (!reply.ok) return;
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    const parts = (page) => page.querySelectorAll("[data-live]").length;
    // It has become another page: the session has ended, or the first monitor has come.
    if (parts(fresh) !== parts(document)) location.replace(reply.url);
    else update(fresh);
  } catch {
    offline.hidden = false;
  }
}

if (document.querySelector("[data-refresh]")) {
  setInterval(refresh, EVERY_MS);
  document.addEventListener("visibilitychange", refresh);
}

const all = document.getElementById("all");
if (all) {
  all.parentElement.hidden = false;
  all.addEventListener("change", () => {
    for (const box of all.form.querySelectorAll("[name=id]")) box.checked = all.checked;
  });
}
