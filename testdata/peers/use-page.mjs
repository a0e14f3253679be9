// Drives the status page in Chromium. The current folder has the runs `samples/broken` and `samples/finished`.
import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { after, test } from "node:test";
import { chromium } from "playwright-core";

const TOKEN = "a-token-of-sixteen-or-more";
const executablePath = execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-background-networking", "--disable-quic"] });
after(() => browser.close());

const health = (...words) => spawnSync("health", words);

function addRun(folder, project, name, sample) {
  const run = path.resolve(folder, project, ".planning/ultra-analyzer", name);
  fs.mkdirSync(path.dirname(run), { recursive: true });
  execFileSync("cp", ["-a", `samples/${sample}`, run]);
  return run;
}

// Twelve runs, of which seven are broken and five are named demo.
function twelve() {
  const folder = fs.mkdtempSync("served-");
  const names = ["churn", "pricing", "onboarding", "refunds", "seats", "support", "trials"];
  const runs = names.map((name, place) => addRun(folder, "analytics", name, place < 4 ? "broken" : "finished"));
  ["api", "billing", "docs", "mobile", "web"].forEach((project, place) => addRun(folder, project, "demo", place < 3 ? "broken" : "finished"));
  return [folder, runs];
}

function one(name = "demo", sample = "broken") {
  const folder = fs.mkdtempSync("served-");
  return [folder, addRun(folder, "project", name, sample)];
}

async function serve(t, folder, { flags = [], token, address = "127.0.0.1:0" } = {}) {
  const words = ["serve", folder, "--listen", address, "--interval", "1s", "--skip", "disk", ...flags, ...(token ? ["--token-env", "TOKEN"] : [])];
  const server = spawn("health", words, { env: { ...process.env, TOKEN: token }, stdio: ["ignore", "ignore", "pipe"] });
  const ended = once(server, "exit");
  const stop = () => (server.kill("SIGKILL"), ended);
  t.after(stop);
  const [line] = await once(server.stderr, "data");
  return { server, stop, address: line.toString().match(/http:\/\/(\S+)/)[1] };
}

// A test fails if the page throws, or fetches from elsewhere.
async function open(t, { address }, options = {}) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 720 }, permissions: ["clipboard-read", "clipboard-write"], ...options });
  const [page, faults] = [await context.newPage(), []];
  page.setDefaultTimeout(90_000);
  page.on("request", (request) => request.url().startsWith(`http://${address}/`) || faults.push(request.url()));
  page.on("pageerror", (error) => faults.push(error));
  t.after(async () => (await context.close(), assert.deepEqual(faults, [])));
  await page.goto(`http://${address}/`);
  return page;
}

const clipboard = (page) => page.evaluate("navigator.clipboard.readText()");
const colour = (element) => element.evaluate((node) => node.ownerDocument.defaultView.getComputedStyle(node).color);
const GREEN = "rgb(26, 127, 55)";
const notice = (page, words) => page.locator("#trouble", { hasText: words }).waitFor();

async function enter(page, token) {
  await page.fill("#token", token);
  await page.press("#token", "Enter");
}

// Opens the page and stops its timers, so that a busy machine cannot miss a label that shows for a moment.
async function openPaused(t, served, options) {
  const page = await open(t, served, options);
  await page.clock.install();
  await page.reload();
  await page.locator("article").waitFor();
  await page.clock.pauseAt(Date.now() + 60_000);
  await page.evaluate("refresh()");
  return page;
}

test("the selection, the focus, the scroll position and open rows survive new data and a new order", async (t) => {
  const [folder, runs] = twelve();
  const page = await open(t, await serve(t, folder), { viewport: { width: 1280, height: 400 } });
  const row = page.locator(`article[data-key="${runs[3]}"]`);
  await row.locator(".open").click();
  await page.evaluate("scrollTo(0, 200)");
  await row.locator(".next .copy").focus();
  await row.locator(".next code").evaluate((code) => code.ownerDocument.getSelection().selectAllChildren(code));
  const [command, top] = [await row.locator(".next code").textContent(), (await row.boundingBox()).y];
  assert.ok(await page.evaluate("scrollY"));
  health(runs[0], "--fix", "--yes");
  await page.locator(`article.healthy[data-key="${runs[0]}"]`).waitFor();
  await page.keyboard.press("Control+C");
  assert.equal(await clipboard(page), command);
  assert.ok(await row.locator(".copy:focus").isVisible());
  assert.ok(await row.locator(".detail").isVisible());
  assert.ok(Math.abs((await row.boundingBox()).y - top) < 2);
});

test("a server that is suspended or stopped, or has lost its folder, gives a notice that stays in view", async (t) => {
  const folder = fs.mkdtempSync("served-");
  for (let number = 0; number < 30; number++) addRun(folder, "project", `run${number}`, "finished");
  const served = await serve(t, folder);
  const page = await open(t, served, { viewport: { width: 1280, height: 400 } });
  const isGreen = async () => (await colour(page.locator("main h1"))) === GREEN;
  const expectNotice = async (words) => {
    await notice(page, words);
    await page.evaluate("scrollTo(0, 5000)");
    assert.match(await page.innerText("#trouble"), /The data is \d+ s old/);
    assert.deepEqual([(await page.locator("#trouble").boundingBox()).y, await isGreen(), await page.title()], [0, false, "(?) health"]);
  };
  await page.getByText("None of 30 needs attention").waitFor();
  assert.ok(await isGreen());
  served.server.kill("SIGSTOP");
  await expectNotice("does not answer");
  served.server.kill("SIGCONT");
  await page.locator("#trouble").waitFor({ state: "hidden" });
  assert.ok(await isGreen());
  fs.renameSync(folder, `${folder}-gone`);
  await expectNotice(folder);
  await served.stop();
  await expectNotice("does not answer");
});

test("the token lasts for the tab, and each fault of it is named", async (t) => {
  const [folder] = one();
  const served = await serve(t, folder, { token: TOKEN });
  const page = await open(t, served);
  await enter(page, `“${TOKEN}”`);
  await notice(page, "U+201C");
  await enter(page, "not the token at all");
  await notice(page, "That is not the token");
  assert.equal(await page.innerText("main"), "");
  await enter(page, TOKEN);
  await page.getByText("1 of 1 needs attention").waitFor();
  assert.ok(await page.locator("main h1:focus").isVisible());
  await page.reload();
  await page.getByText("1 of 1 needs attention").waitFor();
  const other = await page.context().newPage();
  await other.goto(page.url());
  assert.ok(await other.locator("#token").isVisible());
  await served.stop();
  await serve(t, folder, { token: `other-${TOKEN}`, address: served.address });
  await notice(page, "restarted with another");
  assert.deepEqual([await page.innerText("main"), await page.locator("#token").isVisible()], ["", true]);
});

test("a keeper's pause shows in the closed row, and stays in a timeline that is cut", async (t) => {
  const [folder, run] = one();
  const agent = ["sh", "-c", "echo 'Not logged in <b>'; exit 1"];
  health("keep", run, "--workers", "1", "--yes", "--detach", "--skip", "disk", "--", ...agent);
  t.after(() => health("stop", run));
  const page = await open(t, await serve(t, folder));
  await page.locator(".state", { hasText: "keeper paused" }).waitFor();
  assert.match(await page.innerText(".keeper"), /^until .*\(login\): Not logged in <b>$/);
  await page.selectOption("#state", "paused");
  await page.reload();
  await page.locator("article").waitFor();
  assert.equal(await page.inputValue("#state"), "paused");
  const done = JSON.stringify({ ts: new Date(Date.now() + 2000).toISOString(), topic: "T001.md", outcome: "done" });
  fs.appendFileSync(`${run}/run.log`, `${done}\n`.repeat(30));
  await page.locator(".open").click();
  await page.getByText("more are not shown").waitFor();
  assert.ok(await page.locator(".event", { hasText: "is not logged in" }).isVisible());
});

test("a closed row has its cause beside its command, and a selection outlasts a counting age", async (t) => {
  const [folder, run] = one();
  const now = new Date();
  fs.utimesSync(`${run}/topics/.claim.lock.d`, now, new Date(now - 31_000));
  const page = await open(t, await serve(t, folder));
  await page.locator(".next").waitFor();
  assert.ok(await page.locator(".remark").isVisible());
  await page.locator(".open").click();
  const finding = page.locator(".finding p", { hasText: "stale lock: topics/" }).first();
  const before = await finding.evaluate((line) => {
    const start = line.lastChild.data.indexOf("topics/");
    line.ownerDocument.getSelection().setBaseAndExtent(line.lastChild, start, line.lastChild, start + 20);
    return line.textContent;
  });
  await finding.filter({ hasNotText: before }).waitFor();
  assert.equal(await page.evaluate("String(getSelection())"), "topics/.claim.lock.d");
});

test("a blocked run, an empty folder and a dead worker of no run are each named", async (t) => {
  const [folder, run] = one("demo", "finished");
  const state = JSON.parse(fs.readFileSync(`${run}/state.json`));
  fs.writeFileSync(`${run}/state.json`, JSON.stringify({ ...state, status: "blocked" }));
  const page = await open(t, await serve(t, folder));
  await page.locator(".state", { hasText: "waits for a person" }).waitFor();
  assert.doesNotMatch(await page.innerText(".state"), /healthy/);
  health("workers", "exec", "--id", "loner", "--", "false");
  t.after(() => health("workers", "forget", "--id", "loner"));
  await page.locator(".loose", { hasText: "loner" }).waitFor();
  assert.match(await page.innerText("main h1"), /1 worker needs attention/);
  const empty = fs.mkdtempSync("served-");
  await (await open(t, await serve(t, empty))).getByText(`No run was found in ${path.resolve(empty)}`).waitFor();
});

test("before the first snapshot it says that it is looking", async (t) => {
  const [folder] = one();
  const wait = `until [ -e ${path.resolve("go")} ]; do sleep 0.1; done`;
  fs.writeFileSync("slow.yaml", JSON.stringify({ version: 1, checks: [{ id: "slow", command: ["sh", "-c", wait] }] }));
  const page = await open(t, await serve(t, folder, { flags: ["--config", "slow.yaml"] }));
  await page.waitForResponse(/page\.html/);
  assert.equal((await page.innerText("body")).trim(), "Looking at the runs…");
  fs.writeFileSync("go", "");
  await page.getByText("needs attention").waitFor();
});

test("twelve runs fit the first screen, each with its project, and a failing dependency shows once", async (t) => {
  const [folder] = twelve();
  const down = { id: "search", name: "search", type: "http", endpoint: "http://127.0.0.1:1/" };
  const above = { name: "agent", type: "http", endpoint: "http://127.0.0.1:1/a", checks: ["configuration"], dependencies: [{ ref: "search" }] };
  fs.writeFileSync("targets.yaml", JSON.stringify({ version: 1, targets: [down, above] }));
  const page = await open(t, await serve(t, folder, { flags: ["--config", "targets.yaml"] }));
  await page.getByText("7 of 12 need attention").waitFor();
  const [names, last] = [await page.locator("article h2").allInnerTexts(), await page.locator("article").last().boundingBox()];
  assert.deepEqual([new Set(names).size, last.y + last.height <= 720, await page.title()], [12, true, "(7) health"]);
  assert.equal((await page.textContent("main")).split("Connection refused").length, 2);
});

test("two hundred runs are filtered by name and by state, also after a refresh", async (t) => {
  const folder = fs.mkdtempSync("served-");
  for (let number = 0; number < 200; number++) addRun(folder, `team${number % 4}`, `run${number}`, number % 10 ? "finished" : "broken");
  const page = await open(t, await serve(t, folder));
  const count = () => page.locator("article:visible").count();
  await page.getByText("20 of 200 need attention").waitFor();
  await page.fill("#name", "Team2");
  assert.equal(await count(), 50);
  await page.selectOption("#state", "attention");
  await page.waitForResponse(/page\.html/);
  await page.waitForResponse(/page\.html/);
  assert.equal(await count(), 10);
  await page.selectOption("#state", "finished");
  assert.equal(await count(), 40);
});

test("a broken run's first command repairs it as copied, whatever its path holds", async (t) => {
  const [folder, run] = one("two  spaces <img src=x onerror=alert(1)>");
  const page = await openPaused(t, await serve(t, folder));
  await page.locator(".open").click();
  assert.deepEqual([await page.locator("main img").count(), await page.locator("code", { hasText: "--only" }).count()], [0, 0]);
  await page.locator(".copy").first().click();
  await page.getByText("Copied").first().waitFor();
  await page.evaluate("refresh()");
  assert.equal(await page.locator(".copy").first().innerText(), "Copied");
  await page.clock.runFor(1500);
  assert.equal(await page.locator(".copy").first().innerText(), "Copy");
  await page.clock.resume();
  const command = await clipboard(page);
  assert.equal(await page.locator("code").first().innerText(), command);
  execFileSync("sh", ["-c", command], { stdio: "ignore" });
  assert.equal(health(run, "--skip", "disk").status, 0);
  await page.locator(".event", { hasText: "T004 went from" }).waitFor();
});

test("at 390 px all can be read, and reached by keyboard", async (t) => {
  const [folder, run] = one("n".repeat(60));
  health("workers", "register", "--run", run, "--id", "w".repeat(80), "--task", "t".repeat(80));
  const page = await openPaused(t, await serve(t, folder), { viewport: { width: 390, height: 800 } });
  const tabTo = async (selector) => {
    for (let presses = 0; !(await page.locator(`${selector}:focus`).count()); presses++) {
      assert.ok(presses < 10, `${selector} cannot be reached`);
      await page.keyboard.press("Tab");
    }
    await page.keyboard.press("Enter");
  };
  await tabTo(".open");
  await tabTo(".copy");
  await page.locator(".copy:focus", { hasText: "Copied" }).waitFor();
  assert.match(await clipboard(page), /^health .*--fix/);
  assert.ok((await page.locator(".worker").isVisible()) && (await page.locator(".chart").isVisible()));
  for (const target of await page.locator("button:visible, input:visible, select").all()) assert.ok((await target.boundingBox()).height >= 44);
  const isCut = (node) => node.getBoundingClientRect().right > 390 || node.scrollWidth > node.clientWidth + 1;
  assert.equal(await page.evaluate(`[...document.querySelectorAll("body *")].filter(${isCut}).length`), 0);
});

test("workers are those of the served runs, and a crash looks unlike a clean end", async (t) => {
  const [[folder, run], [, other]] = [one("demo", "finished"), one("other")];
  health("workers", "exec", "--run", run, "--id", "clean", "--", "true");
  health("workers", "exec", "--run", run, "--id", "broke", "--", "false");
  fs.writeFileSync(`${run}/.health/workers/torn.json`, "{");
  health("workers", "register", "--run", other, "--id", "stranger");
  const page = await open(t, await serve(t, folder));
  await page.locator(".open").click();
  const condition = (id) => page.locator(`.worker[data-key="${id}"] b`).last();
  const words = await Promise.all(["clean", "broke", "torn"].map((id) => condition(id).innerText()));
  const colours = await Promise.all(["clean", "broke", "torn"].map((id) => colour(condition(id))));
  assert.deepEqual([words, new Set([...colours, GREEN]).size], [["finished", "crashed", "unknown"], 4]);
  assert.ok(!(await page.textContent("main")).includes("stranger"));
  await page.emulateMedia({ colorScheme: "dark" });
  assert.equal(await page.evaluate("getComputedStyle(document.body).backgroundColor"), "rgb(17, 21, 28)");
});
