// Keeps the page current, and says so when it is not. The server has escaped all that it sends.
/* global patchChildren, sessionStorage, history, location, navigator, URLSearchParams, AbortSignal, setTimeout, clearTimeout */

const byId = (id) => document.getElementById(id);
const [content, unlock, filter] = ["content", "unlock", "filter"].map(byId);
const interval = Number(document.body.dataset.intervalMs);
const POLL_MS = Math.min(Math.max(interval, 1000), 5000);
const ANSWER_TIMEOUT_MS = 5000;
const COPIED_MS = 1500;
const OVERDUE_MS = 2 * interval + 30_000;

const openRuns = new Set();
// The command that was just copied, and what its button says for a moment.
let copied = null;
// The URL that the server printed may hold its token, which must not stay in the address bar.
const printedToken = new URLSearchParams(location.search).get("token");
if (printedToken) history.replaceState(null, "", location.pathname);
let token = printedToken ? stored("token", printedToken) : stored("token");
let isTokenNew = false;
// When the snapshot that is shown was made, by this browser's clock.
let madeAt = null;
let trouble = "";
let timer;
let polls = 0;

// A browser may refuse storage. The value then lasts until a reload.
function stored(key, ...value) {
  try {
    if (value.length > 0) sessionStorage.setItem(key, value[0]);
    return sessionStorage.getItem(key) ?? "";
  } catch {
    return value[0] ?? "";
  }
}

function inWords(ms) {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

const commandOf = (button) => button.parentElement.querySelector("code");

// What the reader has chosen, put on the page or on a fresh copy of it.
function applyChoices(root) {
  const [words, state] = [byId("name").value.toLowerCase().split(/[\s/]+/), byId("state").value];
  const runs = [...root.querySelectorAll("article")];
  for (const run of runs) {
    const hasName = words.every((word) => run.dataset.words.toLowerCase().includes(word));
    run.hidden = !hasName || (state !== "" && !run.dataset.states.split(" ").includes(state));
    run.querySelector(".open").setAttribute("aria-expanded", openRuns.has(run.dataset.key));
    run.querySelector(".detail").hidden = !openRuns.has(run.dataset.key);
  }
  for (const button of root.querySelectorAll(".copy")) {
    setText(button, commandOf(button).textContent === copied?.command ? copied.label : "Copy");
  }
  const shown = runs.filter((run) => !run.hidden).length;
  setText(byId("shown"), shown === runs.length ? "" : `${shown} of ${runs.length} shown`);
}

const localTime = new Intl.DateTimeFormat([], { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit" });

function show(html) {
  const fresh = Object.assign(document.createElement("template"), { innerHTML: html }).content;
  for (const time of fresh.querySelectorAll("time")) time.textContent = localTime.format(new Date(time.dateTime));
  applyChoices(fresh);
  patchChildren(content, fresh);
}

function showCondition() {
  const headline = content.querySelector("h1[data-attention]")?.dataset;
  const age = madeAt === null ? null : Date.now() - madeAt;
  const lost = headline?.lost && `The server has lost sight of what it serves: ${headline.lost}.`;
  const notice = trouble || lost || (age > OVERDUE_MS ? "The server's next look is overdue." : "");
  const ageWords = age === null ? "" : `The data is ${inWords(age)} old.`;
  setText(byId("trouble"), notice && `${notice} ${ageWords}`.trim());
  setText(byId("age"), ageWords);
  document.body.classList.toggle("stale", notice !== "");
  filter.hidden = !headline;
  const count = notice ? "?" : Number(headline?.attention) || (Number(headline?.failing) ? "!" : "");
  document.title = count ? `(${count}) health` : "health";
}

function refusal() {
  if (token === "") return madeAt === null ? "" : "The server now asks for a token.";
  if (!isTokenNew) return "The server no longer takes this tab's token. It may have been restarted with another.";
  return /^["'].*["']$/.test(token) ? "That is not the token. Enter it without the quotes." : "That is not the token.";
}

async function take(response) {
  const body = await response.text();
  if (response.status === 401) {
    [trouble, token, madeAt, unlock.hidden] = [refusal(), stored("token", ""), null, false];
    content.replaceChildren();
    byId("token").focus();
    return;
  }
  const hasFocus = unlock.contains(document.activeElement);
  [trouble, isTokenNew, unlock.hidden] = ["", false, true];
  if (response.ok) {
    madeAt = Date.now() - 1000 * Number(response.headers.get("Age"));
    show(body);
    if (hasFocus) content.querySelector("h1").focus();
  } else if (response.status === 403) {
    trouble = "The server now shows this only on its own machine, as it has no token.";
  } else if (response.status !== 503) {
    trouble = `The server answered ${response.status}.`;
  } else if (response.headers.has("Age")) {
    madeAt ??= Date.now() - 1000 * Number(response.headers.get("Age"));
    trouble = "The server has no current snapshot.";
  } else if (madeAt === null) {
    show("<h1>Looking at the runs…</h1>");
  } else {
    trouble = "The server has been restarted, and is looking at the runs.";
  }
}

async function refresh() {
  clearTimeout(timer);
  const [own, headers] = [++polls, token ? { Authorization: `Bearer ${token}` } : {}];
  try {
    const response = await fetch("page.html", { headers, signal: AbortSignal.timeout(ANSWER_TIMEOUT_MS) });
    // While it waits for a token, it only looks whether the server still wants one.
    const isStillLocked = response.status === 401 && !token && !unlock.hidden && !trouble.includes("not answer");
    if (own === polls && !isStillLocked) await take(response);
  } catch {
    if (own === polls) trouble = "The server does not answer.";
  }
  if (own !== polls) return;
  showCondition();
  timer = setTimeout(refresh, madeAt === null && unlock.hidden ? 1000 : POLL_MS);
}

async function copy(button) {
  const code = commandOf(button);
  document.getSelection().selectAllChildren(code);
  // Only a page on https or on this machine has the clipboard.
  const isCopied = await navigator.clipboard?.writeText(code.textContent).then(() => true, () => false);
  clearTimeout(copied?.timer);
  copied = {
    command: code.textContent,
    label: isCopied || document.execCommand("copy") ? "Copied" : "Press Ctrl-C",
    timer: setTimeout(() => ((copied = null), applyChoices(content)), COPIED_MS),
  };
  applyChoices(content);
}

unlock.addEventListener("submit", (event) => {
  event.preventDefault();
  const typed = byId("token").value.trim();
  const [odd] = typed.match(/[^ -~]/u) ?? [];
  byId("token").value = "";
  if (odd) {
    const code = odd.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
    trouble = `A token is plain ASCII, and this has ${odd} (U+${code}). Copy it again, with no curly quotes.`;
    showCondition();
  } else if (typed) {
    [token, isTokenNew] = [stored("token", typed), true];
    refresh();
  }
});
filter.addEventListener("submit", (event) => event.preventDefault());
for (const field of filter.querySelectorAll("input, select")) {
  field.value = stored(field.id);
  field.addEventListener("input", () => (stored(field.id, field.value), applyChoices(content)));
}
content.addEventListener("click", ({ target }) => {
  const key = target.closest(".open")?.closest("article").dataset.key;
  if (key !== undefined && !openRuns.delete(key)) openRuns.add(key);
  if (key !== undefined) applyChoices(content);
  if (target.matches(".copy")) copy(target);
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());

if (token) unlock.hidden = true;
showCondition();
setInterval(showCondition, 1000);
refresh();
